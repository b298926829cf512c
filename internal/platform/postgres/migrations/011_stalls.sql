-- +goose Up
ALTER TABLE runs
    -- The run at the top of a child's tree. Release 0.1.0 did not set it.
    ADD COLUMN root_id          text COLLATE "C",
    -- How many reports of progress the history has, and when it takes the next.
    ADD COLUMN progress_entries integer NOT NULL DEFAULT 0,
    ADD COLUMN progress_due     timestamptz;

-- Release 0.1.0 sends a command of a kind that it does not know as a wake.
ALTER TABLE run_commands
    DROP CONSTRAINT run_commands_kind_check,
    ADD CHECK (kind IN ('start', 'wake', 'cancel', 'signal', 'child_ended')),
    ADD COLUMN tenant     text NOT NULL DEFAULT '',
    -- A wake that has one ends that activity.
    ADD COLUMN task_token bytea;
CREATE INDEX run_commands_by_tenant ON run_commands (tenant, relay_at);

-- For a lease that "tenure worker" holds: until when its activity cannot have timed out.
ALTER TABLE run_leases ADD COLUMN activity_until timestamptz;

-- When a frontend last reached the database, and the times when none did.
CREATE TABLE pulse (only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row), seen_at timestamptz NOT NULL);
CREATE TABLE outages (began_at timestamptz NOT NULL, ended_at timestamptz PRIMARY KEY);

-- If an outage may have kept a lease from being renewed, until when its worker can still do so. Otherwise null.
-- A pulse that is late may be an outage that has yet to be recorded.
-- +goose StatementBegin
CREATE FUNCTION lease_spared_until(expires_at timestamptz, lease_seconds float8) RETURNS timestamptz LANGUAGE sql AS $$
    SELECT greatest(
        (SELECT clock_timestamp() + interval '1 second' FROM pulse WHERE seen_at < least(expires_at, clock_timestamp() - interval '1.5 seconds')),
        (SELECT max(ended_at) + interval '10 seconds' FROM outages WHERE began_at < expires_at AND ended_at > expires_at - lease_seconds * interval '1 second'))
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION lease_holds(run runs, token_hash bytea) RETURNS boolean LANGUAGE sql AS $$
    SELECT run.lease_hash = token_hash AND (run.lease_expires_at > clock_timestamp() OR (
        run.lease_expires_at IS DISTINCT FROM coalesce(run.undo_until, run.deadline)
        AND lease_spared_until(run.lease_expires_at, run.lease_seconds) > clock_timestamp()))
$$;
-- +goose StatementEnd
