-- Times are microseconds since 1970 in UTC, and NULL is "never".

-- +goose Up
CREATE TABLE api_keys (
    id           TEXT    NOT NULL PRIMARY KEY,
    hash         BLOB    NOT NULL UNIQUE,
    tenant       TEXT    NOT NULL,
    user_id      TEXT    NOT NULL,
    name         TEXT    NOT NULL,
    grants       TEXT    NOT NULL, -- JSON
    narrowing    TEXT    NOT NULL, -- JSON
    enabled      INTEGER NOT NULL,
    created_at   INTEGER,
    expires_at   INTEGER,
    last_used_at INTEGER
) STRICT;

CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);

CREATE TABLE entitlements (
    tenant     TEXT    NOT NULL,
    module     TEXT    NOT NULL,
    enabled    INTEGER NOT NULL,
    expires_at INTEGER,
    PRIMARY KEY (tenant, module)
) STRICT;

CREATE TABLE secret_fingerprint (
    id          INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    fingerprint BLOB    NOT NULL
) STRICT;
