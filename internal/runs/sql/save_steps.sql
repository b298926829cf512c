-- Stores at most one step of each run. It passes over a step whose lease does not hold, whose key is taken, whose run has $8
-- checkpoints, or whose worker has not seen the journal's last entry. The placeholder may be SKIP LOCKED.
WITH step AS (
    SELECT step.*
    FROM unnest($1::text[], $2::bytea[], $3::text[], $4::text[], $5::text[], $6::text[], $7::bigint[])
        WITH ORDINALITY step(run_id, hash, key, value, detail, entry, after, n),
    LATERAL (
        SELECT FROM runs
        WHERE id = step.run_id AND lease_holds(runs, hash) AND checkpoints < $8 AND journal_seq = coalesce(after, journal_seq)
            AND NOT EXISTS (SELECT FROM run_checkpoints c WHERE c.run_id = step.run_id AND c.key = step.key)
        FOR NO KEY UPDATE %s
    ) held
), run AS (
    UPDATE runs SET entries = entries + 1, journal_seq = entries + 1, checkpoints = checkpoints + 1, updated_at = clock_timestamp()
    FROM step WHERE id = run_id AND id = ANY($1)
    RETURNING step.*, entries, updated_at, waits, cancel_requested AND ending IS NULL AS stopping
), saved AS (
    INSERT INTO run_checkpoints (run_id, key, seq, by_worker, value, detail, size, created_at)
    SELECT run_id, key, entries, true, value::json, nullif(detail, '')::json, octet_length(value) + octet_length(detail), updated_at FROM run
), recorded AS (
    INSERT INTO run_history (run_id, seq, at, entry) SELECT run_id, entries, updated_at, entry::json FROM run
)
SELECT n, entries, updated_at, waits, stopping FROM run
