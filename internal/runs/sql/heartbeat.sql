-- Renews the lease $2 on run $1 and stores the progress $3. If that has changed, the history gets the entry $4: always for the
-- first 32, and then at intervals that grow by 1% each time from a second, so a year of reports leaves about 1,300.
WITH before AS (
    SELECT id, cancel_requested AND ending IS NULL AS stopping, moved, moved AND coalesce(progress_due <= now(), true) AS noted,
        lease_relayed_at < now() - least(lease_seconds / 4, $5) * interval '1 second' AS due
    FROM runs, LATERAL (SELECT coalesce($3::jsonb IS NOT NULL AND $3 IS DISTINCT FROM progress, false) AS moved) p
    WHERE id = $1 AND lease_holds(runs, $2) FOR NO KEY UPDATE OF runs
), renewed AS (
    UPDATE runs r SET
        lease_expires_at = CASE WHEN stopping THEN lease_expires_at
            ELSE least(clock_timestamp() + lease_seconds * interval '1 second', coalesce(undo_until, deadline)) END,
        lease_relayed_at = CASE WHEN due THEN now() ELSE lease_relayed_at END,
        progress = coalesce($3, progress), entries = entries + noted::int, progress_entries = progress_entries + noted::int,
        progress_due = CASE WHEN noted AND progress_entries >= 31 THEN now() + 1.01::float8 ^ (progress_entries - 31) * interval '1 second' ELSE progress_due END,
        updated_at = CASE WHEN moved THEN clock_timestamp() ELSE updated_at END
    FROM before WHERE r.id = before.id RETURNING r.id, entries, updated_at, stopping, noted, due
), recorded AS (
    INSERT INTO run_history (run_id, seq, at, entry) SELECT id, entries, updated_at, $4 FROM renewed WHERE noted
)
SELECT stopping, (SELECT task_token FROM run_leases WHERE token_hash = $2 AND due) FROM renewed
-- A renewal need not wait for the disk: if a crash of Postgres loses it, that outage spares the lease. An entry must.
WHERE noted OR set_config('synchronous_commit', 'off', true) = 'off'
