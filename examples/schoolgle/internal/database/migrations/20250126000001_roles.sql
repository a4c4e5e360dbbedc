-- +goose Up
-- +goose StatementBegin

-- Tools run as schoolgle_caller, which sees one school. Sign-in, entitlements and the
-- audit trail run as schoolgle_server, which sees every school's accounts and none of its data.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['schoolgle_caller', 'schoolgle_server'] LOOP
        IF to_regrole(name) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN NOBYPASSRLS', name);
        END IF;
        IF NOT pg_has_role(name, 'USAGE') THEN
            EXECUTE format('GRANT %I TO %I', name, current_user);
        END IF;
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA public TO schoolgle_caller, schoolgle_server;

-- Supabase has these two functions, and they are left as they are.
DO $$
BEGIN
    IF to_regnamespace('auth') IS NULL THEN
        CREATE SCHEMA auth;
    END IF;
    IF to_regprocedure('auth.jwt()') IS NULL THEN
        -- After a transaction, a local setting reads as '' and not as NULL.
        CREATE FUNCTION auth.jwt() RETURNS jsonb LANGUAGE sql STABLE
            RETURN nullif(current_setting('request.jwt.claims', true), '')::jsonb;
    END IF;
    IF to_regprocedure('auth.uid()') IS NULL THEN
        CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE
            RETURN (auth.jwt() ->> 'sub')::uuid;
    END IF;
END $$;

-- +goose StatementEnd
