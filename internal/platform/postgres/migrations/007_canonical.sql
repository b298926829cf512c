-- +goose Up

-- A document's latest revision. Writers of one document take turns on its row.
CREATE TABLE canonical_documents (
    tenant     text COLLATE "C" NOT NULL,
    namespace  text COLLATE "C" NOT NULL,
    type       text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    revision   bigint NOT NULL,
    deleted    boolean NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, namespace, type, id)
) WITH (fillfactor = 80);

CREATE TABLE canonical_revisions (
    tenant         text COLLATE "C" NOT NULL,
    namespace      text COLLATE "C" NOT NULL,
    type           text COLLATE "C" NOT NULL,
    id             text COLLATE "C" NOT NULL,
    revision       bigint NOT NULL,
    -- NULL in a tombstone.
    data           json,
    indexes        json NOT NULL,
    size           integer NOT NULL,
    transaction_id text NOT NULL,
    subject        text NOT NULL,
    credential     text NOT NULL,
    created_at     timestamptz NOT NULL,
    updated_at     timestamptz NOT NULL,
    PRIMARY KEY (tenant, namespace, type, id, revision)
);

-- The indexes of each latest revision. A value is stored as bytes that sort as it does.
CREATE TABLE canonical_entries (
    tenant    text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    type      text COLLATE "C" NOT NULL,
    id        text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    value     bytea NOT NULL,
    PRIMARY KEY (id, type, tenant, namespace, name)
);
CREATE INDEX canonical_entries_by_value ON canonical_entries (name, tenant, namespace, value, type, id);

CREATE TABLE canonical_fences (
    tenant    text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    value     text COLLATE "C" NOT NULL,
    owner     text NOT NULL,
    PRIMARY KEY (tenant, namespace, name, value)
);

-- The events of one topic and key form a lane. Only its head can be leased, so a
-- lease never reads a backlog. Whoever adds to a lane or moves its head holds the
-- advisory lock whose number is the lane's, which makes position the commit order.
CREATE TABLE canonical_outbox (
    position       bigint GENERATED ALWAYS AS IDENTITY,
    lane           bigint NOT NULL,
    tenant         text COLLATE "C" NOT NULL,
    namespace      text COLLATE "C" NOT NULL,
    id             text COLLATE "C" NOT NULL,
    topic          text COLLATE "C" NOT NULL,
    key            text COLLATE "C" NOT NULL,
    payload        json NOT NULL,
    size           integer NOT NULL,
    transaction_id text NOT NULL,
    state          text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'leased', 'delivered', 'dead')),
    head           boolean NOT NULL,
    attempts       integer NOT NULL DEFAULT 0,
    max_attempts   integer NOT NULL,
    last_error     text,
    -- Of the latest lease. It stays after an ack or a nack, so that a repeat is known.
    lease_hash     bytea,
    -- When a pending event may be leased, a lease runs out, or the event was delivered or died.
    due_at         timestamptz NOT NULL DEFAULT clock_timestamp(),
    created_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (id, tenant, namespace),
    CHECK (state = 'pending' OR head = (state = 'leased'))
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX canonical_outbox_in_order ON canonical_outbox (tenant, namespace, state, position);
CREATE INDEX canonical_outbox_ready ON canonical_outbox (topic, tenant, namespace, due_at) WHERE state = 'pending' AND head;
CREATE INDEX canonical_outbox_behind ON canonical_outbox (lane, position) WHERE state = 'pending' AND NOT head;
CREATE UNIQUE INDEX canonical_outbox_heads ON canonical_outbox (lane) WHERE head;

-- Begins a canonical transaction. A restore holds the namespace's lock alone, and
-- writers that waited for it would use up the connections.
-- +goose StatementBegin
CREATE FUNCTION canonical_enter(namespace_lock bigint) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock_shared(namespace_lock) THEN
        RAISE object_in_use;
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    RETURN clock_timestamp();
END $$;
-- +goose StatementEnd
