-- +goose Up
ALTER TABLE runs
    -- A handler has one open run for each key. Named key, it would make a query of release 0.1.0 ambiguous.
    ADD COLUMN run_key       text COLLATE "C",
    -- A chain is a run and its successors. Each of those has the first one's id, and counts from 1.
    ADD COLUMN continued_as  text COLLATE "C",
    ADD COLUMN chain_id      text COLLATE "C",
    ADD COLUMN generation    integer NOT NULL DEFAULT 0,
    -- It has been sent an event, so its end must look for unread ones.
    ADD COLUMN had_events    boolean NOT NULL DEFAULT false,
    -- The id of the stream's last event, and the size of all of them.
    ADD COLUMN stream_seq    bigint NOT NULL DEFAULT 0,
    ADD COLUMN stream_bytes  bigint NOT NULL DEFAULT 0,
    -- The lease and the number of the last chunk, reset or usage that was stored.
    ADD COLUMN output_lease  bytea,
    ADD COLUMN output_number bigint NOT NULL DEFAULT 0,
    -- How many chunks and usage records from outside any step a replay passes over.
    ADD COLUMN written       integer NOT NULL DEFAULT 0,
    -- The digests of those that followed a failure which was struck out. The retry may or may not make them again.
    ADD COLUMN unsure_writes bigint[];

-- A run's stream, some events to a row. seq is the id of the row's last.
CREATE TABLE run_chunks (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq    bigint NOT NULL,
    size   integer NOT NULL,
    events text NOT NULL,
    PRIMARY KEY (run_id, seq)
);

-- The steps that have written chunks since their last reset. Each new lease deletes those that have a result.
CREATE TABLE run_streaming_steps (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    key    text COLLATE "C" NOT NULL,
    PRIMARY KEY (run_id, key)
);

-- The digests of what runs.written counts, up to the place of the row's last, and how long the journal was by then.
CREATE TABLE run_writes (
    run_id      text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    place       integer NOT NULL,
    journal_seq bigint NOT NULL,
    digests     bigint[] NOT NULL,
    PRIMARY KEY (run_id, place)
);

-- What each step spent. The step '' has the sum for the run and all its descendants, which so need no lock on its row.
CREATE TABLE run_usage (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    step   text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    amount numeric NOT NULL,
    PRIMARY KEY (run_id, step, name)
);

-- A token works for its chain from one generation on, so it outlives a first run that is pruned.
CREATE TABLE run_tokens (
    secret_hash bytea PRIMARY KEY,
    id          text NOT NULL,
    tenant      text NOT NULL,
    subject     text NOT NULL,
    -- Its maker's.
    credential  text NOT NULL,
    chain_id    text COLLATE "C" NOT NULL,
    generation  integer NOT NULL,
    can         text[] NOT NULL,
    expires_at  timestamptz NOT NULL
);
CREATE INDEX run_tokens_by_chain ON run_tokens (chain_id, expires_at);
CREATE INDEX run_tokens_by_expiry ON run_tokens (expires_at);
