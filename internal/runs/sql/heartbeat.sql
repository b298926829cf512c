-- Renews the lease $2 on run $1 and stores the progress $3, with the history entry $4 if it has changed.
WITH before AS (
    SELECT id, cancel_requested AND ending IS NULL AS stopping,
        coalesce($3::jsonb IS NOT NULL AND $3 IS DISTINCT FROM progress, false) AS moved,
        lease_relayed_at < now() - lease_seconds / 4 * interval '1 second' AS due
    FROM runs WHERE id = $1 AND lease_holds(runs, $2) FOR NO KEY UPDATE
), renewed AS (
    UPDATE runs r SET
        lease_expires_at = CASE WHEN stopping THEN lease_expires_at
            ELSE least(clock_timestamp() + lease_seconds * interval '1 second', coalesce(undo_until, deadline)) END,
        lease_relayed_at = CASE WHEN due THEN now() ELSE lease_relayed_at END,
        progress = coalesce($3, progress), entries = entries + moved::int,
        updated_at = CASE WHEN moved THEN clock_timestamp() ELSE updated_at END
    FROM before WHERE r.id = before.id RETURNING r.id, entries, updated_at, stopping, moved, due
), recorded AS (
    INSERT INTO run_history (run_id, seq, at, entry) SELECT id, entries, updated_at, $4 FROM renewed WHERE moved
)
SELECT stopping, (SELECT task_token FROM run_leases WHERE token_hash = $2 AND due) FROM renewed
