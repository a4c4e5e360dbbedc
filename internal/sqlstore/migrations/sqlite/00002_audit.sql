-- The chain covers every column of audit_entries. An absent value is ''.

-- +goose Up
CREATE TABLE audit_entries (
    seq         INTEGER NOT NULL PRIMARY KEY,
    recorded_at INTEGER NOT NULL,
    folded      INTEGER NOT NULL, -- the entry's count
    duration_ms INTEGER NOT NULL,
    call_id     TEXT    NOT NULL,
    server      TEXT    NOT NULL,
    session_id  TEXT    NOT NULL,
    tenant      TEXT    NOT NULL,
    user_id     TEXT    NOT NULL,
    key_id      TEXT    NOT NULL,
    method      TEXT    NOT NULL,
    name        TEXT    NOT NULL,
    class       TEXT    NOT NULL,
    module      TEXT    NOT NULL,
    risk        TEXT    NOT NULL,
    outcome     TEXT    NOT NULL,
    code        TEXT    NOT NULL,
    approval_id TEXT    NOT NULL,
    approved_by TEXT    NOT NULL,
    transport   TEXT    NOT NULL,
    remote      TEXT    NOT NULL,
    client      TEXT    NOT NULL,
    error       TEXT    NOT NULL,
    arguments   TEXT    NOT NULL, -- JSON as text: a JSON type would rewrite it, or refuse \u0000
    result      TEXT    NOT NULL, -- likewise
    proof       BLOB    NOT NULL
) STRICT;

-- SQLite ends each index with seq, so each gives its entries in the order of (recorded_at, seq).
CREATE INDEX audit_by_time   ON audit_entries (recorded_at);
CREATE INDEX audit_by_tenant ON audit_entries (tenant, recorded_at);
CREATE INDEX audit_by_user   ON audit_entries (user_id, recorded_at);
CREATE INDEX audit_by_key    ON audit_entries (key_id, recorded_at);
CREATE INDEX audit_by_name   ON audit_entries (name, recorded_at);
CREATE INDEX audit_by_call   ON audit_entries (call_id, recorded_at);

-- These cost a successful read nothing.
CREATE INDEX audit_by_outcome ON audit_entries (outcome, recorded_at) WHERE outcome <> 'success';
CREATE INDEX audit_by_risk    ON audit_entries (risk, recorded_at) WHERE risk <> 'low';
CREATE INDEX audit_by_approval ON audit_entries (approval_id, recorded_at) WHERE approval_id <> '';

-- Roll-ups of audit_entries, which the chain does not cover.
CREATE TABLE audit_rollups (
    tenant    TEXT    NOT NULL,
    kind      TEXT    NOT NULL, -- 'hour', or for a day 'tool', 'user' or 'module'
    starts_at INTEGER NOT NULL,
    name      TEXT    NOT NULL,
    success   INTEGER NOT NULL,
    error     INTEGER NOT NULL,
    denied    INTEGER NOT NULL,
    pending   INTEGER NOT NULL,
    PRIMARY KEY (tenant, kind, starts_at, name)
) STRICT, WITHOUT ROWID;

CREATE INDEX audit_rollups_by_time ON audit_rollups (starts_at);

CREATE TABLE audit_head (
    id         INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    seq        INTEGER NOT NULL DEFAULT 0,
    carry      BLOB,
    first_seq  INTEGER NOT NULL DEFAULT 0,
    first_seal BLOB
) STRICT;
