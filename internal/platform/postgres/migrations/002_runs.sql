-- +goose Up
-- Users' JSON is kept as json, not jsonb, which would rewrite numbers and refuse \u0000.

CREATE TABLE handlers (
    tenant          text NOT NULL,
    namespace       text COLLATE "C" NOT NULL,
    name            text COLLATE "C" NOT NULL,
    version         integer NOT NULL,
    description     text NOT NULL,
    input_schema    json,
    output_schema   json,
    retry           jsonb NOT NULL,
    lease_seconds   float8 NOT NULL,
    mcp             boolean NOT NULL,
    workflow        jsonb,
    created_at      timestamptz NOT NULL DEFAULT now(),
    updated_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, namespace, name, version)
);

CREATE TABLE pollers (
    task_queue text PRIMARY KEY,
    seen_at    timestamptz NOT NULL
);

CREATE TABLE runs (
    id               text COLLATE "C" PRIMARY KEY,
    tenant           text NOT NULL,
    namespace        text NOT NULL,
    handler          text NOT NULL,
    handler_version  integer NOT NULL,
    -- For one of Tenure's own jobs, the capability that started it.
    job              text NOT NULL,
    parent_id        text COLLATE "C" REFERENCES runs ON DELETE SET NULL,
    depth            integer NOT NULL,
    input            json NOT NULL,
    tags             text[] NOT NULL,
    subject          text NOT NULL,
    credential       text NOT NULL,
    operation        text NOT NULL,
    request_hash     bytea NOT NULL,
    traceparent      text NOT NULL,

    -- The handler as it was at the start.
    task_queue       text NOT NULL,
    workflow_type    text NOT NULL,
    retry            jsonb NOT NULL,
    lease_seconds    float8 NOT NULL,

    status           text NOT NULL CHECK (status IN ('queued', 'running', 'waiting', 'succeeded', 'failed', 'cancelled', 'timed_out')),
    result           json,
    error            jsonb,
    progress         jsonb,
    waits            json NOT NULL DEFAULT '[]',
    attempt          integer NOT NULL DEFAULT 0,
    failures         integer NOT NULL DEFAULT 0,
    cancel_requested boolean NOT NULL DEFAULT false,
    -- The highest lease number that has been granted or given up.
    fence            bigint NOT NULL DEFAULT 0,
    lease_hash       bytea,
    lease_expires_at timestamptz,
    -- When Temporal was last told that the lease is alive.
    lease_relayed_at timestamptz,
    entries          bigint NOT NULL DEFAULT 0,
    checkpoints      integer NOT NULL DEFAULT 0,

    start_at         timestamptz NOT NULL,
    not_before       timestamptz NOT NULL,
    deadline         timestamptz,
    created_at       timestamptz NOT NULL,
    updated_at       timestamptz NOT NULL,
    ended_at         timestamptz,
    CHECK ((ended_at IS NULL) = (status IN ('queued', 'running', 'waiting')))
) WITH (fillfactor = 80);
CREATE INDEX runs_by_time ON runs (tenant, namespace, created_at, id);
CREATE INDEX runs_by_handler ON runs (tenant, namespace, handler, created_at, id);
CREATE INDEX runs_by_status ON runs (tenant, namespace, status, created_at, id) WHERE status <> 'succeeded';
CREATE INDEX runs_by_tag ON runs USING gin (tags) WHERE tags <> '{}';
CREATE INDEX runs_by_parent ON runs (parent_id, created_at, id) WHERE parent_id IS NOT NULL;
CREATE INDEX runs_open ON runs (tenant, id) WHERE ended_at IS NULL;

CREATE TABLE run_history (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq    bigint NOT NULL,
    at     timestamptz NOT NULL,
    entry  json NOT NULL,
    PRIMARY KEY (run_id, seq)
);

CREATE TABLE run_checkpoints (
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    key        text COLLATE "C" NOT NULL,
    -- The history entry that saved it.
    seq        bigint NOT NULL,
    value      json NOT NULL,
    size       integer NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (run_id, key)
);

-- Events that no wait has consumed.
CREATE TABLE run_events (
    run_id      text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq         bigint NOT NULL,
    name        text NOT NULL,
    payload     json NOT NULL,
    accepted_at timestamptz NOT NULL,
    PRIMARY KEY (run_id, seq)
);

CREATE TABLE run_answers (
    run_id      text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    question_id text NOT NULL,
    answer_hash bytea NOT NULL,
    receipt     json NOT NULL,
    PRIMARY KEY (run_id, question_id)
);

CREATE TABLE run_leases (
    token_hash bytea PRIMARY KEY,
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    -- Temporal's, for a worker over HTTP. It is unsigned, so it never leaves the server.
    task_token bytea,
    -- The call that ended the lease, and its answer.
    ended_by   bytea,
    ended_as   text
);
CREATE INDEX run_leases_by_run ON run_leases (run_id);

-- What Temporal has yet to be told, in order for each run.
CREATE TABLE run_commands (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id   text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind     text NOT NULL CHECK (kind IN ('start', 'wake', 'cancel', 'signal')),
    relay_at timestamptz NOT NULL DEFAULT clock_timestamp() + interval '2 seconds'
);
CREATE INDEX run_commands_by_run ON run_commands (run_id, id);
