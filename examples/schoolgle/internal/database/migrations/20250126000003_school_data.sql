-- +goose Up
-- +goose StatementBegin
SET LOCAL search_path = public;

-- Foreign keys ignore row-level security, so each one here includes the school.

CREATE DOMAIN school_year AS text CHECK (VALUE ~ '^20[0-9]{2}-[0-9]{2}$' AND (substr(VALUE, 3, 2)::int + 1) % 100 = right(VALUE, 2)::int);
CREATE DOMAIN pounds AS numeric(12, 2) CHECK (VALUE <> 'NaN');
CREATE DOMAIN percentage AS numeric(5, 2) CHECK (VALUE BETWEEN 0 AND 100);
CREATE DOMAIN fraction AS numeric(3, 2) CHECK (VALUE BETWEEN 0 AND 1);

CREATE TABLE pupil_premium_data (
    id                    uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id       uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    academic_year         school_year NOT NULL,
    total_pupils          integer NOT NULL CHECK (total_pupils >= 0),
    pp_pupils             integer NOT NULL CHECK (pp_pupils BETWEEN 0 AND total_pupils),
    pp_percentage         percentage GENERATED ALWAYS AS (100.0 * pp_pupils / nullif(total_pupils, 0)) STORED,
    pp_allocation         pounds NOT NULL,
    recovery_premium      pounds NOT NULL DEFAULT 0,
    total_funding         pounds GENERATED ALWAYS AS (pp_allocation + recovery_premium) STORED,
    barriers              jsonb NOT NULL DEFAULT '[]',
    outcomes              jsonb NOT NULL DEFAULT '[]',
    pp_attendance         percentage,
    non_pp_attendance     percentage,
    pp_persistent_absence percentage,
    created_at            timestamptz NOT NULL DEFAULT now(),
    updated_at            timestamptz NOT NULL DEFAULT now(),
    UNIQUE (organization_id, academic_year)
);

CREATE TABLE pp_spending (
    id                uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id   uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    academic_year     school_year NOT NULL,
    tier              integer NOT NULL CHECK (tier BETWEEN 1 AND 3),
    activity_name     text NOT NULL,
    description       text,
    eef_strategy_id   text,
    eef_impact_months numeric(3, 1),
    allocated_amount  pounds NOT NULL DEFAULT 0,
    actual_spent      pounds NOT NULL DEFAULT 0,
    barrier_ids       text[] NOT NULL DEFAULT '{}',
    intended_outcomes text,
    success_criteria  text,
    actual_impact     text,
    impact_rating     text NOT NULL DEFAULT 'not_measured' CHECK (impact_rating IN ('high', 'moderate', 'low', 'not_measured')),
    staff_lead        text
);
CREATE INDEX ON pp_spending (organization_id, academic_year);

CREATE TABLE sports_premium_data (
    id                          uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id             uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    academic_year               school_year NOT NULL,
    allocation                  pounds NOT NULL,
    carried_forward             pounds NOT NULL DEFAULT 0,
    total_available             pounds GENERATED ALWAYS AS (allocation + carried_forward) STORED,
    swimming_25m_percentage     percentage,
    swimming_strokes_percentage percentage,
    swimming_rescue_percentage  percentage,
    created_at                  timestamptz NOT NULL DEFAULT now(),
    updated_at                  timestamptz NOT NULL DEFAULT now(),
    UNIQUE (organization_id, academic_year)
);

CREATE TABLE sports_premium_spending (
    id                  uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id     uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    academic_year       school_year NOT NULL,
    key_indicator       integer NOT NULL CHECK (key_indicator BETWEEN 1 AND 5),
    activity_name       text NOT NULL,
    description         text,
    allocated_amount    pounds NOT NULL DEFAULT 0,
    actual_spent        pounds NOT NULL DEFAULT 0,
    intended_impact     text,
    actual_impact       text,
    is_sustainable      boolean,
    sustainability_plan text
);
CREATE INDEX ON sports_premium_spending (organization_id, academic_year);

CREATE TABLE ofsted_categories (
    id            text PRIMARY KEY,
    name          text NOT NULL,
    display_order integer NOT NULL,
    is_optional   boolean NOT NULL DEFAULT false -- only for schools that have such provision
);

CREATE TABLE ofsted_subcategories (
    id          text PRIMARY KEY,
    category_id text NOT NULL REFERENCES ofsted_categories,
    name        text NOT NULL
);

-- The areas of the report card, from November 2025.
INSERT INTO ofsted_categories VALUES
    ('safeguarding', 'Safeguarding', 1, false),
    ('inclusion', 'Inclusion', 2, false),
    ('curriculum-teaching', 'Curriculum and teaching', 3, false),
    ('achievement', 'Achievement', 4, false),
    ('attendance-behaviour', 'Attendance and behaviour', 5, false),
    ('personal-development', 'Personal development and well-being', 6, false),
    ('early-years', 'Early years', 7, true),
    ('post-16', 'Post-16 provision', 8, true),
    ('leadership-governance', 'Leadership and governance', 9, false);

INSERT INTO ofsted_subcategories VALUES
    ('safeguarding-culture', 'safeguarding', 'Safeguarding culture'),
    ('safeguarding-systems', 'safeguarding', 'Safeguarding systems'),
    ('inclusion-send', 'inclusion', 'Pupils with SEND'),
    ('inclusion-disadvantaged', 'inclusion', 'Disadvantaged pupils'),
    ('inclusion-mental-health', 'inclusion', 'Mental health support'),
    ('curriculum-intent', 'curriculum-teaching', 'Curriculum design'),
    ('curriculum-implementation', 'curriculum-teaching', 'Teaching'),
    ('curriculum-reading', 'curriculum-teaching', 'Reading'),
    ('achievement-outcomes', 'achievement', 'Outcomes'),
    ('achievement-progress', 'achievement', 'Progress'),
    ('achievement-destinations', 'achievement', 'Readiness for the next stage'),
    ('attendance-overall', 'attendance-behaviour', 'Attendance'),
    ('behaviour-conduct', 'attendance-behaviour', 'Conduct'),
    ('behaviour-attitudes', 'attendance-behaviour', 'Attitudes to learning'),
    ('pd-character', 'personal-development', 'Character'),
    ('pd-citizenship', 'personal-development', 'Citizenship'),
    ('pd-enrichment', 'personal-development', 'Enrichment'),
    ('pd-rse', 'personal-development', 'Relationships and sex education'),
    ('early-years-provision', 'early-years', 'Early years provision'),
    ('post-16-provision', 'post-16', 'Post-16 provision'),
    ('leadership-vision', 'leadership-governance', 'Vision and strategy'),
    ('leadership-governance', 'leadership-governance', 'Governance'),
    ('leadership-staff', 'leadership-governance', 'Staff development and workload'),
    ('leadership-engagement', 'leadership-governance', 'Engagement with families');

CREATE FUNCTION rating_fits(subcategory_id text, rating text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN rating = 'not_assessed' OR CASE WHEN subcategory_id LIKE 'safeguarding-%' THEN rating IN ('met', 'not_met')
        ELSE rating IN ('exceptional', 'strong_standard', 'expected_standard', 'needs_attention', 'urgent_improvement') END;

CREATE TABLE ofsted_assessments (
    id                     uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id        uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    subcategory_id         text NOT NULL REFERENCES ofsted_subcategories,
    school_rating          text NOT NULL DEFAULT 'not_assessed' CHECK (rating_fits(subcategory_id, school_rating)),
    school_rationale       text,
    ai_rating              text NOT NULL DEFAULT 'not_assessed' CHECK (rating_fits(subcategory_id, ai_rating)),
    ai_rationale           text,
    ai_confidence          fraction,
    evidence_count         integer NOT NULL DEFAULT 0,
    evidence_quality_score fraction,
    assessed_by            uuid,
    assessed_at            timestamptz,
    created_at             timestamptz NOT NULL DEFAULT now(),
    updated_at             timestamptz NOT NULL DEFAULT now(),
    UNIQUE (organization_id, subcategory_id),
    FOREIGN KEY (organization_id, assessed_by) REFERENCES organization_members ON DELETE SET NULL (assessed_by)
);

CREATE TABLE documents (
    id              bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    organization_id uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    name            text NOT NULL,
    file_path       text,
    file_type       text, -- a media type
    web_view_link   text,
    folder_path     text,
    UNIQUE (organization_id, id)
);

CREATE TABLE evidence_matches (
    id                    uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id       uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    document_id           bigint NOT NULL,
    framework_type        text NOT NULL DEFAULT 'ofsted' CHECK (framework_type IN ('ofsted', 'siams')),
    category_id           text NOT NULL,
    subcategory_id        text NOT NULL,
    confidence            fraction NOT NULL,
    relevance_explanation text,
    document_link         text,
    matched_keywords      text[] NOT NULL DEFAULT '{}',
    key_quotes            text[] NOT NULL DEFAULT '{}',
    strengths             text[] NOT NULL DEFAULT '{}',
    gaps                  text[] NOT NULL DEFAULT '{}',
    suggestions           text[] NOT NULL DEFAULT '{}',
    created_at            timestamptz NOT NULL DEFAULT now(),
    updated_at            timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (organization_id, document_id) REFERENCES documents (organization_id, id) ON DELETE CASCADE
);
CREATE INDEX ON evidence_matches (organization_id, subcategory_id);

CREATE FUNCTION stamp_update() RETURNS trigger LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    NEW.updated_at := now();
    RETURN NEW;
END $$;
CREATE TRIGGER stamp_update BEFORE UPDATE ON pupil_premium_data FOR EACH ROW EXECUTE FUNCTION stamp_update();
CREATE TRIGGER stamp_update BEFORE UPDATE ON sports_premium_data FOR EACH ROW EXECUTE FUNCTION stamp_update();
CREATE TRIGGER stamp_update BEFORE UPDATE ON ofsted_assessments FOR EACH ROW EXECUTE FUNCTION stamp_update();
CREATE TRIGGER stamp_update BEFORE UPDATE ON evidence_matches FOR EACH ROW EXECUTE FUNCTION stamp_update();

CREATE TABLE pupils (
    id              uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    full_name       text NOT NULL,
    upn             text,
    date_of_birth   date,
    year_group      text,
    pupil_premium   boolean NOT NULL DEFAULT false,
    notes           text,
    UNIQUE (organization_id, id),
    UNIQUE (organization_id, upn)
);

-- One row for each pupil and parent.
CREATE TABLE parent_contacts (
    id              uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    pupil_id        uuid NOT NULL,
    full_name       text NOT NULL,
    email           text,
    phone           text,
    UNIQUE (organization_id, id),
    FOREIGN KEY (organization_id, pupil_id) REFERENCES pupils (organization_id, id) ON DELETE CASCADE
);
CREATE INDEX ON parent_contacts (organization_id, pupil_id);

CREATE TABLE parent_messages (
    id              uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    organization_id uuid NOT NULL DEFAULT current_organization_id() REFERENCES organizations ON DELETE CASCADE,
    parent_id       uuid NOT NULL,
    subject         text NOT NULL,
    body            text NOT NULL,
    sent_by         uuid DEFAULT current_user_id(),
    sent_at         timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (organization_id, parent_id) REFERENCES parent_contacts (organization_id, id) ON DELETE CASCADE,
    FOREIGN KEY (organization_id, sent_by) REFERENCES organization_members ON DELETE SET NULL (sent_by)
);
CREATE INDEX ON parent_messages (organization_id, parent_id);

-- +goose StatementEnd
