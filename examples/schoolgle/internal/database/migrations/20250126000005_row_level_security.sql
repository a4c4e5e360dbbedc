-- +goose Up
-- +goose StatementBegin
SET LOCAL search_path = public;

-- Supabase grants everything new in public to its API roles. Through them a user could pass
-- by entitlement, approval and the audit trail, so all such grants are taken back.
CREATE PROCEDURE revoke_api_access(object text) LANGUAGE plpgsql AS $$
DECLARE
    grantee text;
BEGIN
    EXECUTE format('REVOKE ALL ON %s FROM PUBLIC', object);
    FOR grantee IN SELECT rolname FROM pg_roles WHERE rolname IN ('anon', 'authenticated') LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %I', object, grantee);
    END LOOP;
END $$;

-- Confines tools to one school's rows of a table. The sub-select is run once for a query, so indexes apply.
CREATE PROCEDURE isolate_by_school(target regclass, privileges text DEFAULT 'SELECT', school_column name DEFAULT 'organization_id')
LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
BEGIN
    CALL revoke_api_access(target::text);
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', target);
    EXECUTE format('CREATE POLICY one_school ON %s TO schoolgle_caller USING (%I = (SELECT current_organization_id()))', target, school_column);
    EXECUTE format('GRANT %s ON %s TO schoolgle_caller', privileges, target);
END $$;

CALL isolate_by_school('organizations', school_column => 'id');
CALL isolate_by_school('organization_members', 'SELECT, DELETE');
CALL isolate_by_school('organization_modules');
CALL isolate_by_school('tool_audit_logs');
CALL isolate_by_school('access_logs');
CALL isolate_by_school('pupil_premium_data');
CALL isolate_by_school('pp_spending');
CALL isolate_by_school('sports_premium_data');
CALL isolate_by_school('sports_premium_spending');
CALL isolate_by_school('ofsted_assessments', 'SELECT, INSERT, UPDATE');
CALL isolate_by_school('documents');
CALL isolate_by_school('evidence_matches');
CALL isolate_by_school('pupils', 'SELECT, DELETE');
CALL isolate_by_school('parent_contacts', 'SELECT, DELETE');
CALL isolate_by_school('parent_messages', 'SELECT, INSERT');

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['organizations', 'organization_members', 'organization_modules', 'api_keys', 'tool_audit_logs', 'access_logs', 'erased_subjects'] LOOP
        CALL revoke_api_access(name);
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', name);
        EXECUTE format('CREATE POLICY server ON %I TO schoolgle_server USING (true)', name);
        EXECUTE format('GRANT SELECT ON %I TO schoolgle_server', name);
    END LOOP;

    -- These are the same for all schools.
    FOREACH name IN ARRAY ARRAY['modules', 'tool_definitions', 'ofsted_categories', 'ofsted_subcategories'] LOOP
        CALL revoke_api_access(name);
        EXECUTE format('GRANT SELECT ON %I TO schoolgle_caller, schoolgle_server', name);
    END LOOP;

    CALL revoke_api_access('SEQUENCE documents_id_seq, access_logs_id_seq');
    CALL revoke_api_access('ROUTINE revoke_api_access, isolate_by_school, current_organization_id, erase_from_audit, was_erased, schoolgle_access_token_hook');
    IF to_regrole('supabase_auth_admin') IS NOT NULL THEN
        GRANT USAGE ON SCHEMA public TO supabase_auth_admin;
        GRANT EXECUTE ON FUNCTION schoolgle_access_token_hook TO supabase_auth_admin;
    END IF;
END $$;

GRANT INSERT, UPDATE ON api_keys TO schoolgle_server;
GRANT INSERT, UPDATE, DELETE ON tool_audit_logs, access_logs TO schoolgle_server;
GRANT INSERT ON erased_subjects TO schoolgle_server;
GRANT EXECUTE ON FUNCTION was_erased TO schoolgle_server;
GRANT EXECUTE ON FUNCTION current_organization_id, erase_from_audit TO schoolgle_caller;

-- As its owner, schoolgle_server lets a policy read the memberships without recursion and without bypassing RLS.
GRANT CREATE ON SCHEMA public TO schoolgle_server;
ALTER FUNCTION current_organization_id OWNER TO schoolgle_server;
ALTER FUNCTION erase_from_audit OWNER TO schoolgle_server;
ALTER FUNCTION schoolgle_access_token_hook OWNER TO schoolgle_server;
REVOKE CREATE ON SCHEMA public FROM schoolgle_server;

-- +goose StatementEnd
