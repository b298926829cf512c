-- +goose Up
ALTER TABLE runs
    -- A worker that uses the journal has held the run, so no other kind may.
    ADD COLUMN journaled     boolean NOT NULL DEFAULT false,
    -- The seq of the journal's last entry, now and as the latest lease began. Both are set at each grant.
    ADD COLUMN journal_seq   bigint NOT NULL DEFAULT 0,
    ADD COLUMN leased_at_seq bigint NOT NULL DEFAULT 0,
    ADD COLUMN undo_declared boolean NOT NULL DEFAULT false,
    -- While the undo steps run: how the run will end, and when at the latest.
    ADD COLUMN ending        jsonb,
    ADD COLUMN undo_until    timestamptz;

ALTER TABLE run_checkpoints
    ADD COLUMN kind      text NOT NULL DEFAULT 'value',
    ADD COLUMN by_worker boolean NOT NULL DEFAULT false,
    ADD COLUMN settled   boolean NOT NULL DEFAULT false,
    ADD COLUMN detail    json;

-- The children of a fan-out that have not ended. One that has not begun has no child_id.
CREATE TABLE run_fanouts (
    run_id   text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    key      text COLLATE "C" NOT NULL,
    place    integer NOT NULL,
    input    json NOT NULL,
    child_id text COLLATE "C",
    PRIMARY KEY (run_id, key, place)
);

-- The fence on everything that a worker does in mid-lease.
CREATE FUNCTION lease_holds(run runs, token_hash bytea) RETURNS boolean LANGUAGE sql
    AS 'SELECT run.lease_hash = token_hash AND run.lease_expires_at > clock_timestamp()';

-- What has been switched on, once no process of an earlier release was connected.
CREATE TABLE features (name text PRIMARY KEY);
INSERT INTO features SELECT 'journal'
WHERE NOT EXISTS (SELECT FROM api_keys) AND NOT EXISTS (SELECT FROM runs) AND NOT EXISTS (SELECT FROM pollers);

-- Release 0.1.0 would drop a journaled run's lease when a wait ends. It answers this class of error with a 503.
-- +goose StatementBegin
CREATE FUNCTION refuse_old_release() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'run % uses the journal, which this release of Tenure does not know: upgrade this process', OLD.id
        USING ERRCODE = 'operator_intervention';
END $$;
-- +goose StatementEnd
CREATE TRIGGER refuse_old_release BEFORE UPDATE OF status ON runs FOR EACH ROW
    WHEN (OLD.journaled AND NOT starts_with(current_setting('application_name'), 'tenure/'))
    EXECUTE FUNCTION refuse_old_release();
