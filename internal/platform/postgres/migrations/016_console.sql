-- +goose Up
ALTER TABLE runs
    -- A retry names the run that it was made from, and the first of that line. Either may have been pruned.
    ADD COLUMN retry_of        text COLLATE "C",
    ADD COLUMN origin_id       text COLLATE "C",
    -- Who started that first run. A retry's children and successors have it too.
    ADD COLUMN origin_subject  text NOT NULL DEFAULT '';

-- How the attempt failed, for the command that ends its activity.
ALTER TABLE run_commands ADD COLUMN failure json;

-- Every question that a run has asked. A trigger keeps it, so that the questions of release 0.1.0's processes are here too.
CREATE TABLE run_questions (
    run_id    text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    key       text COLLATE "C" NOT NULL,
    tenant    text NOT NULL,
    namespace text NOT NULL,
    handler   text NOT NULL,
    root_id   text COLLATE "C" NOT NULL,
    assignee  text,
    wait      json NOT NULL,
    asked_at  timestamptz NOT NULL,
    closed_at timestamptz,
    PRIMARY KEY (run_id, key)
);
CREATE INDEX run_questions_open ON run_questions (tenant, namespace, asked_at, run_id, key) WHERE closed_at IS NULL;
CREATE INDEX run_questions_by_handler ON run_questions (tenant, namespace, handler, asked_at, run_id, key) WHERE closed_at IS NULL;
CREATE INDEX run_questions_by_assignee ON run_questions (tenant, namespace, assignee, asked_at, run_id, key) WHERE closed_at IS NULL AND assignee IS NOT NULL;
CREATE INDEX run_questions_by_root ON run_questions (root_id) WHERE closed_at IS NULL;

-- +goose StatementBegin
CREATE FUNCTION keep_questions_of(r runs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH open AS (
        -- A schema may hold a NUL, which Postgres cannot take out of JSON.
        SELECT w->>'key' AS key, w FROM json_array_elements(regexp_replace(r.waits::text, '(?<!\\)((\\\\)*)\\u0000', '\1\\ufffd', 'g')::json) w
        WHERE w->'question' IS NOT NULL
    ), closed AS (
        UPDATE run_questions SET closed_at = r.updated_at WHERE run_id = r.id AND closed_at IS NULL AND key NOT IN (SELECT key FROM open)
    )
    INSERT INTO run_questions AS q
    SELECT r.id, key, r.tenant, r.namespace, r.handler, coalesce(r.root_id, r.id), w->'question'->>'assignee', w, r.updated_at FROM open
    ON CONFLICT (run_id, key) DO UPDATE SET assignee = excluded.assignee, wait = excluded.wait, asked_at = excluded.asked_at, closed_at = NULL
    WHERE q.closed_at IS NOT NULL;
END
$$;
CREATE FUNCTION keep_questions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM keep_questions_of(NEW);
    RETURN NULL;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER keep_questions AFTER UPDATE OF waits ON runs FOR EACH ROW
    WHEN (OLD.waits::text <> NEW.waits::text AND strpos(OLD.waits::text || NEW.waits::text, '"question"') > 0)
    EXECUTE FUNCTION keep_questions();

-- A procedure that a person has suspended, after so many of its receipts.
CREATE TABLE ledger_withdrawals (
    procedure bigint PRIMARY KEY REFERENCES ledger_procedures,
    receipts  bigint NOT NULL,
    decision  json NOT NULL
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_withdrawals EXECUTE FUNCTION ledger_refuse_change();
