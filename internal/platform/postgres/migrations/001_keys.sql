-- +goose Up
CREATE TABLE api_keys (
    id          text PRIMARY KEY,
    tenant      text NOT NULL,
    subject     text NOT NULL,
    secret_hash bytea NOT NULL UNIQUE,
    grants      jsonb NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at  timestamptz,
    revoked_at  timestamptz,
    -- Set when the key ended by rotation, which is not a loss of trust.
    replaced_by text REFERENCES api_keys
);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, created_at, id);

CREATE TABLE idempotency_receipts (
    -- SHA-256 of tenant, namespace, subject, operation and key.
    key_hash     bytea PRIMARY KEY,
    request_hash bytea NOT NULL,
    tenant       text NOT NULL,
    -- The id of what the request made or changed. A receipt lives as long as that does.
    owner        text,
    outcome      json,
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX idempotency_receipts_by_owner ON idempotency_receipts (owner) WHERE owner IS NOT NULL;
