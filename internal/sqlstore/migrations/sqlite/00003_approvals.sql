-- +goose Up
CREATE TABLE approvals (
    id          TEXT    NOT NULL PRIMARY KEY,
    version     INTEGER NOT NULL,
    server      TEXT    NOT NULL,
    tenant      TEXT    NOT NULL,
    user_id     TEXT    NOT NULL,
    status      TEXT    NOT NULL,
    fingerprint TEXT    UNIQUE, -- NULL once the status is final
    due_at      INTEGER NOT NULL,
    request     TEXT    NOT NULL, -- JSON
    sealed      BLOB
) STRICT;

CREATE INDEX approvals_by_status ON approvals (server, status, id);
CREATE INDEX approvals_by_due ON approvals (server, due_at);
CREATE INDEX approvals_by_tenant ON approvals (tenant, status, user_id);

CREATE TABLE spent_states (
    id         TEXT    NOT NULL PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE INDEX spent_states_by_expiry ON spent_states (expires_at);

-- An empty field matches anything, so the row that is all empty stops everything.
CREATE TABLE suspensions (
    tenant     TEXT    NOT NULL,
    user_id    TEXT    NOT NULL,
    key_id     TEXT    NOT NULL,
    tool       TEXT    NOT NULL,
    made_by    TEXT    NOT NULL,
    reason     TEXT    NOT NULL,
    created_at INTEGER,
    by_tenant  INTEGER NOT NULL DEFAULT FALSE,
    PRIMARY KEY (tenant, user_id, key_id, tool)
) STRICT;
