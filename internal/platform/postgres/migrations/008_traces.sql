-- +goose Up

CREATE TABLE traces (
    -- When the call ended, in microseconds, then 8 random bytes. So the key is also the order and the age.
    id          uuid NOT NULL,
    -- Of the caller's W3C trace, if there was one.
    trace_id    uuid,
    started_at  timestamptz NOT NULL,
    duration_ms float8 NOT NULL,
    status      smallint NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    -- Empty for a call on the whole tenant, or one that was refused before its namespace was known.
    namespace   text COLLATE "C" NOT NULL,
    operation   text COLLATE "C" NOT NULL,
    surface     text NOT NULL,
    subject     text NOT NULL,
    credential  text NOT NULL,
    outcome     text NOT NULL,
    request_id  text COLLATE "C",
    run_id      text COLLATE "C",
    provider    text,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX traces_by_request ON traces (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX traces_by_trace ON traces (trace_id) WHERE trace_id IS NOT NULL;
CREATE INDEX traces_by_run ON traces (run_id) WHERE run_id IS NOT NULL;

-- Whose upload a loose blob was, so that a tenant can prune its own. NULL for bytes that were once kept.
ALTER TABLE loose_blobs ADD tenant text, ADD namespace text, ADD created_at timestamptz NOT NULL DEFAULT now();
