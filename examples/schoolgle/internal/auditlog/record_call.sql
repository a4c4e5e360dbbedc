-- A held call's entries can come from several replicas in any order, so none undoes a later one.
INSERT INTO tool_audit_logs AS known (
    id, call_id, organization_id, user_id, api_key_id, tool_name, tool_module_key, risk_level, subject_id,
    request_inputs, request_timestamp, response_output, response_timestamp, response_status, error_code, error_message,
    approval_status, decided_by, decided_at, ip_address, user_agent, session_id)
SELECT @id, @call, organizations.id, @user, @key, @tool, nullif(@module, ''), nullif(@risk, ''), @subject,
       @inputs, @requested, @output, @answered, @status, nullif(@code, ''), nullif(@error, ''),
       @approval, @decided_by, @decided_at, nullif(@address, ''), nullif(@client, ''), nullif(@session, '')
FROM organizations WHERE organizations.id = @school
ON CONFLICT (id) DO UPDATE SET
    call_id           = coalesce(known.call_id, excluded.call_id),
    user_id           = coalesce(known.user_id, excluded.user_id),
    api_key_id        = coalesce(known.api_key_id, excluded.api_key_id),
    tool_module_key   = coalesce(known.tool_module_key, excluded.tool_module_key),
    risk_level        = coalesce(known.risk_level, excluded.risk_level),
    subject_id        = coalesce(known.subject_id, excluded.subject_id),
    request_inputs    = coalesce(known.request_inputs, excluded.request_inputs),
    request_timestamp = least(known.request_timestamp, excluded.request_timestamp),
    ip_address        = coalesce(known.ip_address, excluded.ip_address),
    user_agent        = coalesce(known.user_agent, excluded.user_agent),
    session_id        = coalesce(known.session_id, excluded.session_id),
    decided_by        = coalesce(known.decided_by, excluded.decided_by),
    decided_at        = least(known.decided_at, excluded.decided_at),
    erased_at         = coalesce(known.erased_at, excluded.erased_at),
    approval_status   = coalesce(nullif(excluded.approval_status, 'pending'), known.approval_status),
    (response_status, response_timestamp, error_code, response_output, error_message) = (
        SELECT latest.response_status, latest.response_timestamp, latest.error_code,
               CASE WHEN known.erased_at IS NULL THEN latest.response_output END,
               CASE WHEN known.erased_at IS NULL THEN latest.error_message END
        FROM (SELECT known.* WHERE excluded.response_status = 'pending_approval'
              UNION ALL
              SELECT excluded.* WHERE excluded.response_status <> 'pending_approval') latest)
WHERE excluded.approval_status IS DISTINCT FROM 'pending' OR coalesce(known.call_id = excluded.call_id, true)
