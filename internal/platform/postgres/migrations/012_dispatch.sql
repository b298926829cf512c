-- +goose Up
ALTER TABLE handlers
    ADD COLUMN limits     jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN triggers   jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN cron       text NOT NULL DEFAULT '',
    ADD COLUMN timezone   text NOT NULL DEFAULT '',
    -- Who registered it last. Its triggers and its schedule act as them.
    ADD COLUMN subject    text NOT NULL DEFAULT '',
    ADD COLUMN credential text NOT NULL DEFAULT '';
CREATE INDEX handlers_with_triggers ON handlers (tenant, namespace) WHERE triggers <> '[]';

ALTER TABLE runs
    ADD COLUMN priority      smallint NOT NULL DEFAULT 3,
    -- The slots that the run needs under its handler's limits, and those that it shares with its ancestors.
    ADD COLUMN slots         jsonb,
    -- It lacks a slot for its next lease.
    ADD COLUMN awaiting_slot boolean NOT NULL DEFAULT false,
    -- A trigger started it or one of its ancestors.
    ADD COLUMN triggered     boolean NOT NULL DEFAULT false;

-- A row for each slot that a run holds or waits for. A gate is one limit for one value of its field.
CREATE TABLE run_slots (
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    gate       bytea NOT NULL,
    -- Tenant, namespace and handler, and the limit among that handler's.
    handler    text COLLATE "C" NOT NULL,
    rule       text COLLATE "C" NOT NULL,
    held       boolean NOT NULL DEFAULT false,
    priority   smallint NOT NULL,
    arrived_at timestamptz NOT NULL,
    PRIMARY KEY (run_id, gate)
);
CREATE INDEX run_slots_held ON run_slots (gate) WHERE held;
CREATE INDEX run_slots_in_line ON run_slots (gate, priority, arrived_at) WHERE NOT held;
CREATE INDEX run_slots_by_handler ON run_slots (handler) WHERE NOT held;

-- When each rate has room again.
CREATE TABLE throttles (
    tenant    text NOT NULL,
    namespace text NOT NULL,
    name      text NOT NULL,
    free_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant, namespace, name)
);

CREATE TABLE schedules (
    -- Its Temporal Schedule is named for this, so one that is deleted and made again gets another.
    id            text COLLATE "C" PRIMARY KEY,
    tenant        text NOT NULL,
    namespace     text NOT NULL,
    name          text COLLATE "C" NOT NULL,
    handler       text NOT NULL,
    input         json NOT NULL,
    cron          text NOT NULL,
    every_seconds integer NOT NULL,
    timezone      text NOT NULL,
    overlap       text NOT NULL,
    paused        boolean NOT NULL,
    -- It comes from its handler's registration.
    declared      boolean NOT NULL,
    subject       text NOT NULL,
    credential    text NOT NULL,
    -- The row stays until Temporal's schedule is gone.
    deleted       boolean NOT NULL DEFAULT false,
    revision      bigint NOT NULL DEFAULT 1,
    -- When Temporal's schedule is next compared with the row.
    check_at      timestamptz NOT NULL DEFAULT now(),
    -- Its times count from here.
    since         timestamptz NOT NULL DEFAULT now(),
    -- Every time up to this one has been dealt with.
    fired_until   timestamptz NOT NULL DEFAULT now(),
    last_firing   jsonb,
    last_run_id   text COLLATE "C",
    created_at    timestamptz NOT NULL DEFAULT now(),
    updated_at    timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX schedules_by_name ON schedules (tenant, namespace, name) WHERE NOT deleted;
CREATE INDEX schedules_to_check ON schedules (check_at);

-- The times after fired_until that have been dealt with.
CREATE TABLE schedule_firings (
    schedule_id text COLLATE "C" NOT NULL REFERENCES schedules ON DELETE CASCADE,
    due_at      timestamptz NOT NULL,
    PRIMARY KEY (schedule_id, due_at)
);
