-- Times are microseconds since 1970 in UTC, and NULL is "never".
-- Text that is compared or ordered has the collation "C": by bytes, whatever the database's locale.

-- +goose Up
CREATE TABLE api_keys (
    id           TEXT COLLATE "C" PRIMARY KEY,
    hash         BYTEA            NOT NULL UNIQUE,
    tenant       TEXT COLLATE "C" NOT NULL,
    user_id      TEXT COLLATE "C" NOT NULL,
    name         TEXT             NOT NULL,
    grants       TEXT             NOT NULL, -- JSON
    narrowing    TEXT             NOT NULL, -- JSON
    enabled      BOOLEAN          NOT NULL,
    created_at   BIGINT,
    expires_at   BIGINT,
    last_used_at BIGINT
);

CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);

CREATE TABLE entitlements (
    tenant     TEXT COLLATE "C" NOT NULL,
    module     TEXT COLLATE "C" NOT NULL,
    enabled    BOOLEAN          NOT NULL,
    expires_at BIGINT,
    PRIMARY KEY (tenant, module)
);

CREATE TABLE secret_fingerprint (
    id          INTEGER PRIMARY KEY CHECK (id = 1),
    fingerprint BYTEA   NOT NULL
);

-- The chain covers every column of audit_entries. An absent value is ''.
CREATE TABLE audit_entries (
    seq         BIGINT           PRIMARY KEY,
    recorded_at BIGINT           NOT NULL,
    folded      BIGINT           NOT NULL, -- the entry's count
    duration_ms BIGINT           NOT NULL,
    call_id     TEXT COLLATE "C" NOT NULL,
    server      TEXT COLLATE "C" NOT NULL,
    session_id  TEXT             NOT NULL,
    tenant      TEXT COLLATE "C" NOT NULL,
    user_id     TEXT COLLATE "C" NOT NULL,
    key_id      TEXT COLLATE "C" NOT NULL,
    method      TEXT             NOT NULL,
    name        TEXT COLLATE "C" NOT NULL,
    class       TEXT             NOT NULL,
    module      TEXT             NOT NULL,
    risk        TEXT COLLATE "C" NOT NULL,
    outcome     TEXT COLLATE "C" NOT NULL,
    code        TEXT             NOT NULL,
    approval_id TEXT             NOT NULL,
    approved_by TEXT             NOT NULL,
    transport   TEXT             NOT NULL,
    remote      TEXT             NOT NULL,
    client      TEXT             NOT NULL,
    error       TEXT             NOT NULL,
    arguments   TEXT             NOT NULL, -- JSON as text: a JSON type would rewrite it, or refuse \u0000
    result      TEXT             NOT NULL, -- likewise
    proof       BYTEA            NOT NULL
);

CREATE INDEX audit_by_time   ON audit_entries (recorded_at, seq);
CREATE INDEX audit_by_tenant ON audit_entries (tenant, recorded_at, seq);
CREATE INDEX audit_by_user   ON audit_entries (user_id, recorded_at, seq);
CREATE INDEX audit_by_key    ON audit_entries (key_id, recorded_at, seq);
CREATE INDEX audit_by_name   ON audit_entries (name, recorded_at, seq);
CREATE INDEX audit_by_call   ON audit_entries (call_id, recorded_at, seq);

-- These two cost a successful read nothing.
CREATE INDEX audit_by_outcome ON audit_entries (outcome, recorded_at, seq) WHERE outcome <> 'success';
CREATE INDEX audit_by_risk    ON audit_entries (risk, recorded_at, seq) WHERE risk <> 'low';
CREATE INDEX audit_by_approval ON audit_entries (approval_id, recorded_at, seq) WHERE approval_id <> '';

-- Roll-ups of audit_entries, which the chain does not cover.
CREATE TABLE audit_rollups (
    tenant    TEXT COLLATE "C" NOT NULL,
    kind      TEXT COLLATE "C" NOT NULL, -- 'hour', or for a day 'tool', 'user' or 'module'
    starts_at BIGINT           NOT NULL,
    name      TEXT COLLATE "C" NOT NULL,
    success   BIGINT           NOT NULL,
    error     BIGINT           NOT NULL,
    denied    BIGINT           NOT NULL,
    pending   BIGINT           NOT NULL,
    PRIMARY KEY (tenant, kind, starts_at, name)
) WITH (fillfactor = 70); -- With room on its page, a row changes without touching an index.

-- ANALYZE keeps the statistics of a table that pruning has emptied, so they must hold no names.
ALTER TABLE audit_rollups ALTER COLUMN name SET STATISTICS 0;

CREATE INDEX audit_rollups_by_time ON audit_rollups (starts_at);

CREATE TABLE audit_head (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    seq        BIGINT  NOT NULL DEFAULT 0,
    carry      BYTEA,
    first_seq  BIGINT  NOT NULL DEFAULT 0,
    first_seal BYTEA
);

CREATE TABLE approvals (
    id          TEXT COLLATE "C" PRIMARY KEY,
    version     BIGINT           NOT NULL,
    server      TEXT COLLATE "C" NOT NULL,
    tenant      TEXT COLLATE "C" NOT NULL,
    user_id     TEXT COLLATE "C" NOT NULL,
    status      TEXT COLLATE "C" NOT NULL,
    fingerprint TEXT COLLATE "C" UNIQUE, -- NULL once the status is final
    due_at      BIGINT           NOT NULL,
    request     TEXT             NOT NULL, -- JSON
    sealed      BYTEA
);

CREATE INDEX approvals_by_status ON approvals (server, status, id);
CREATE INDEX approvals_by_due ON approvals (server, due_at);
CREATE INDEX approvals_by_tenant ON approvals (tenant, status, user_id);

CREATE TABLE spent_states (
    id         TEXT COLLATE "C" PRIMARY KEY,
    expires_at BIGINT           NOT NULL
);

CREATE INDEX spent_states_by_expiry ON spent_states (expires_at);

-- An empty field matches anything, so the row that is all empty stops everything.
CREATE TABLE suspensions (
    tenant     TEXT COLLATE "C" NOT NULL,
    user_id    TEXT COLLATE "C" NOT NULL,
    key_id     TEXT COLLATE "C" NOT NULL,
    tool       TEXT COLLATE "C" NOT NULL,
    made_by    TEXT             NOT NULL,
    reason     TEXT             NOT NULL,
    created_at BIGINT,
    by_tenant  BOOLEAN          NOT NULL DEFAULT FALSE,
    PRIMARY KEY (tenant, user_id, key_id, tool)
);
