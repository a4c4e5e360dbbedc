-- +goose Up
-- +goose StatementBegin
SET LOCAL search_path = public;

CREATE TABLE organizations (
    id               uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    name             text NOT NULL,
    urn              text,
    school_type      text,
    is_church_school boolean NOT NULL DEFAULT false,
    local_authority  text,
    created_at       timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE organization_members (
    organization_id uuid NOT NULL REFERENCES organizations ON DELETE CASCADE,
    user_id         uuid NOT NULL,
    role            text NOT NULL CHECK (role IN ('admin', 'slt', 'teacher', 'governor', 'viewer')),
    full_name       text NOT NULL DEFAULT '',
    job_title       text,
    created_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organization_id, user_id)
);
CREATE INDEX ON organization_members (user_id);

CREATE TABLE api_keys (
    id              uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id uuid NOT NULL REFERENCES organizations ON DELETE CASCADE,
    name            text NOT NULL,
    key_hash        text NOT NULL UNIQUE CHECK (key_hash ~ '^[0-9a-f]{64}$'),
    permissions     text[] NOT NULL DEFAULT '{}' CHECK (array_position(permissions, NULL) IS NULL),
    expires_at      timestamptz CHECK (isfinite(expires_at)),
    is_active       boolean NOT NULL DEFAULT true,
    last_used_at    timestamptz,
    created_at      timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON api_keys (organization_id);

CREATE DOMAIN identifier AS text CHECK (VALUE ~ '^[a-z][a-z0-9_]{0,63}$');

-- Such as {"calls": "600/min", "email_parent": "200/day"}.
CREATE DOMAIN rate_limits AS jsonb
    CONSTRAINT each_limit_is_a_rate_such_as_600_per_min_or_none CHECK (
        jsonb_typeof(VALUE) = 'object' AND NOT jsonb_path_exists(VALUE,
            'strict $.* ? (@.type() != "string" || !(@ like_regex "^(none|[1-9][0-9]{0,5}/(s|min|h|day))$"))', '{}', true));

CREATE TABLE modules (
    id             text PRIMARY KEY,
    key            identifier NOT NULL UNIQUE,
    name           text NOT NULL,
    description    text,
    category       text,
    price_monthly  numeric(8, 2),
    price_annual   numeric(8, 2),
    features       jsonb NOT NULL DEFAULT '[]',
    default_limits rate_limits NOT NULL DEFAULT '{}',
    is_active      boolean NOT NULL DEFAULT true,
    UNIQUE (id, key)
);

CREATE TABLE organization_modules (
    organization_id uuid NOT NULL REFERENCES organizations ON DELETE CASCADE,
    module_id       text NOT NULL REFERENCES modules,
    module_key      identifier,
    enabled         boolean NOT NULL DEFAULT true,
    enabled_at      timestamptz NOT NULL DEFAULT now(),
    expires_at      timestamptz CHECK (isfinite(expires_at)),
    custom_limits   rate_limits NOT NULL DEFAULT '{}',
    PRIMARY KEY (organization_id, module_id),
    FOREIGN KEY (module_id, module_key) REFERENCES modules (id, key)
);

CREATE TABLE tool_definitions (
    tool_key          identifier PRIMARY KEY,
    tool_name         text NOT NULL,
    description       text, -- NULL leaves the one in the code
    module_key        identifier NOT NULL REFERENCES modules (key),
    risk_level        text NOT NULL DEFAULT 'low' CHECK (risk_level IN ('low', 'medium', 'high')),
    requires_approval boolean NOT NULL DEFAULT false,
    sensitive_fields  text[] NOT NULL DEFAULT '{}' CONSTRAINT sensitive_fields_are_up_to_50_names CHECK (
        cardinality(sensitive_fields) <= 50 AND array_to_string(sensitive_fields || '{end}', ',', '') ~ '^([A-Za-z][A-Za-z0-9_-]{0,63},)*end$'),
    is_active         boolean NOT NULL DEFAULT true,
    CONSTRAINT erasure_needs_subject_id_and_pupil_id_unmasked
        CHECK (array_to_string(sensitive_fields, ',') !~* '(^|,)(subject|pupil)[_-]*id(,|$)')
);

INSERT INTO modules (id, key, name, category, price_monthly, price_annual, default_limits) VALUES
    ('core',              'core',              'Core',              'core',       0,  0,   '{"calls": "600/min"}'),
    ('inspection_ready',  'ofsted_inspector',  'Ofsted Inspector',  'inspection', 49, 499, '{"calls": "600/min"}'),
    ('finance_suite',     'finance_bot',       'Finance Bot',       'finance',    39, 399, '{"calls": "600/min", "generate_financial_report": "20/min"}'),
    ('stakeholder_voice', 'stakeholder_voice', 'Stakeholder Voice', 'community',  25, 259, '{"calls": "600/min", "email_parent": "200/day"}');

INSERT INTO tool_definitions (tool_key, tool_name, module_key, risk_level, requires_approval, sensitive_fields) VALUES
    ('get_financial_records',     'Get financial records',       'finance_bot',       'low',    false, '{}'),
    ('get_spending_breakdown',    'Get a spending breakdown',    'finance_bot',       'low',    false, '{}'),
    ('generate_financial_report', 'Generate a financial report', 'finance_bot',       'low',    false, '{}'),
    ('get_evidence_matches',      'Get evidence',                'ofsted_inspector',  'low',    false, '{}'),
    ('get_assessments',           'Get self-assessments',        'ofsted_inspector',  'low',    false, '{}'),
    ('generate_sef',              'Generate a self-evaluation',  'ofsted_inspector',  'low',    false, '{}'),
    ('update_assessment',         'Update a self-assessment',    'ofsted_inspector',  'medium', false, '{}'),
    ('email_parent',              'E-mail a parent',             'stakeholder_voice', 'high',   true,  '{}'),
    ('find_people',               'Find people',                 'core',              'low',    false, '{query,people}'),
    ('export_data',               'Export a person''s data',     'core',              'high',   true,  '{records,resource}'),
    ('delete_data',               'Erase a person''s data',      'core',              'high',   true,  '{}');

-- A RETURN body is resolved when it is created, so its callers need no rights on
-- the schema auth, which a Supabase project cannot grant.
CREATE FUNCTION current_user_id() RETURNS uuid LANGUAGE sql STABLE RETURN auth.uid();

-- The school in the claims, if their user belongs to it or their key is live. Every
-- tenant policy rests on this, so a member of two schools sees one at a time.
CREATE FUNCTION current_organization_id() RETURNS uuid LANGUAGE sql STABLE SECURITY DEFINER SET search_path = ''
    RETURN coalesce(
        (SELECT organization_id FROM organization_members
         WHERE organization_id = (auth.jwt() ->> 'organization_id')::uuid AND user_id = auth.uid()),
        (SELECT organization_id FROM api_keys
         WHERE organization_id = (auth.jwt() ->> 'organization_id')::uuid AND id = (auth.jwt() ->> 'api_key_id')::uuid
           AND is_active AND coalesce(expires_at > now(), true)));

CREATE FUNCTION is_organization_member(org_id uuid) RETURNS boolean LANGUAGE sql STABLE
    RETURN coalesce(org_id = current_organization_id(), false);

CREATE FUNCTION organization_has_module(org_id uuid, wanted_key text) RETURNS boolean LANGUAGE sql STABLE
    RETURN wanted_key = 'core' OR EXISTS (
        SELECT FROM organization_modules bought JOIN modules ON modules.id = bought.module_id
        WHERE bought.organization_id = org_id AND modules.key = wanted_key
          AND modules.is_active AND bought.enabled AND coalesce(bought.expires_at > now(), true));

-- Supabase's Custom Access Token hook. It names the school that app_metadata asks for, or the user's only one.
CREATE FUNCTION schoolgle_access_token_hook(event jsonb) RETURNS jsonb LANGUAGE sql STABLE SECURITY DEFINER SET search_path = ''
    RETURN coalesce(
        (SELECT jsonb_set(event, '{claims,organization_id}', to_jsonb(min(organization_id::text)))
         FROM organization_members
         WHERE user_id = (event ->> 'user_id')::uuid
           AND coalesce(organization_id::text = lower(event #>> '{claims,app_metadata,organization_id}'), true)
         HAVING count(*) = 1),
        event);

-- The server refuses a version that it does not know.
CREATE FUNCTION schoolgle_schema_version() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 1;

-- +goose StatementEnd
