-- +goose Up
-- +goose StatementBegin
SET LOCAL search_path = public;

-- One row for each tool call. A held call's row has the approval's id, and follows it to its outcome.
CREATE TABLE tool_audit_logs (
    id                 text PRIMARY KEY,
    call_id            text,
    organization_id    uuid NOT NULL REFERENCES organizations ON DELETE CASCADE,
    user_id            uuid,
    api_key_id         uuid,
    tool_name          text NOT NULL,
    tool_module_key    text,
    risk_level         text,
    subject_id         uuid, -- the person whom the call is about
    request_inputs     jsonb,
    request_timestamp  timestamptz NOT NULL,
    response_output    jsonb,
    response_timestamp timestamptz,
    response_status    text NOT NULL CHECK (response_status IN ('started', 'success', 'error', 'blocked', 'pending_approval')),
    error_code         text,
    error_message      text,
    approval_status    text CHECK (approval_status IN ('pending', 'approved', 'rejected', 'expired', 'cancelled')),
    decided_by         uuid,
    decided_at         timestamptz,
    -- So "requires_approval AND approved_at IS NULL" finds exactly the calls that still wait.
    requires_approval  boolean GENERATED ALWAYS AS (coalesce(approval_status IN ('pending', 'approved'), false)) STORED,
    approved_by        uuid GENERATED ALWAYS AS (CASE WHEN approval_status = 'approved' THEN decided_by END) STORED,
    approved_at        timestamptz GENERATED ALWAYS AS (CASE WHEN approval_status = 'approved' THEN decided_at END) STORED,
    ip_address         text,
    user_agent         text,
    session_id         text,
    erased_at          timestamptz
);
CREATE INDEX ON tool_audit_logs (organization_id, request_timestamp);
CREATE INDEX ON tool_audit_logs (request_timestamp) WHERE risk_level = 'high';
CREATE INDEX ON tool_audit_logs (request_timestamp) WHERE requires_approval AND approved_at IS NULL;

-- The rest of the trail: failed sign-ins, refused lists, floods and what operators do in the console.
CREATE TABLE access_logs (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at     timestamptz NOT NULL,
    organization_id uuid REFERENCES organizations ON DELETE CASCADE,
    user_id         uuid,
    api_key_id      uuid,
    event           text NOT NULL,
    outcome         text NOT NULL,
    error_code      text,
    details         jsonb,
    ip_address      text
);
CREATE INDEX ON access_logs (organization_id, recorded_at);

-- An entry can still be on its way when its subject is erased, so the id is remembered.
CREATE TABLE erased_subjects (
    organization_id uuid NOT NULL REFERENCES organizations ON DELETE CASCADE,
    subject_id      uuid NOT NULL,
    erased_at       timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organization_id, subject_id)
);

-- It waits for an erasure of that person that is under way.
CREATE FUNCTION was_erased(school uuid, person uuid) RETURNS boolean LANGUAGE plpgsql STRICT SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(school::text || person::text, 0));
    RETURN EXISTS (SELECT FROM erased_subjects WHERE organization_id = school AND subject_id = person)
        AND NOT EXISTS (SELECT FROM organization_members WHERE organization_id = school AND user_id = person);
END $$;

CREATE FUNCTION omit_erased_from_call() RETURNS trigger LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
DECLARE
    by_erased boolean := was_erased(NEW.organization_id, NEW.user_id);
BEGIN
    IF by_erased THEN
        NEW.user_id := NULL; NEW.ip_address := NULL; NEW.user_agent := NULL; NEW.session_id := NULL;
    END IF;
    IF by_erased OR was_erased(NEW.organization_id, NEW.subject_id) THEN
        NEW.request_inputs := '"[ERASED]"'; NEW.response_output := NULL; NEW.error_message := NULL; NEW.erased_at := now();
    END IF;
    IF was_erased(NEW.organization_id, NEW.decided_by) THEN
        NEW.decided_by := NULL;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER omit_erased BEFORE INSERT ON tool_audit_logs FOR EACH ROW EXECUTE FUNCTION omit_erased_from_call();

CREATE FUNCTION omit_erased_from_access() RETURNS trigger LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
BEGIN
    IF was_erased(NEW.organization_id, NEW.user_id) THEN
        NEW.user_id := NULL; NEW.ip_address := NULL; NEW.details := NULL;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER omit_erased BEFORE INSERT ON access_logs FOR EACH ROW EXECUTE FUNCTION omit_erased_from_access();

-- Empties the current school's audit rows that are by or about the people, or that match one of the regular expressions.
-- It is the only way in which a tool can change the trail. It returns those rows, and whether the guard may still hold their calls.
CREATE FUNCTION erase_from_audit(people uuid[], mentions text[]) RETURNS TABLE (row_id text, held boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    school  uuid := current_organization_id();
    pattern text := array_to_string(mentions || people::text[], '|');
    -- The slow search comes before the locks, for which the trail of every school may have to wait.
    calls    text[]   := ARRAY(SELECT id FROM tool_audit_logs WHERE organization_id = school
                               AND concat(request_inputs, response_output, error_message) ~* pattern);
    accesses bigint[] := ARRAY(SELECT id FROM access_logs WHERE organization_id = school AND details::text ~* pattern);
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(school::text || person::text, 0)) FROM unnest(people) person;
    INSERT INTO erased_subjects SELECT school, unnest(people) ON CONFLICT DO NOTHING;

    UPDATE access_logs SET user_id = NULL, ip_address = NULL, details = NULL WHERE organization_id = school AND user_id = ANY (people);
    UPDATE access_logs SET details = NULL WHERE id = ANY (accesses);
    UPDATE tool_audit_logs SET decided_by = NULL WHERE organization_id = school AND decided_by = ANY (people);

    RETURN QUERY WITH emptied AS (
        UPDATE tool_audit_logs SET request_inputs = '"[ERASED]"', response_output = NULL, error_message = NULL, erased_at = now(),
            approval_status = CASE WHEN approval_status = 'pending' THEN 'cancelled' ELSE approval_status END,
            response_status = CASE WHEN response_status = 'pending_approval' THEN 'blocked' ELSE response_status END
        WHERE organization_id = school AND (user_id = ANY (people) OR subject_id = ANY (people) OR id IN (SELECT unnest(calls)))
        RETURNING id, approval_status IS NOT NULL AND request_timestamp > now() - interval '3 days')
    SELECT * FROM emptied;
    UPDATE tool_audit_logs SET user_id = NULL, ip_address = NULL, user_agent = NULL, session_id = NULL
    WHERE organization_id = school AND user_id = ANY (people);
END $$;

-- +goose StatementEnd
