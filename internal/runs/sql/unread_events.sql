-- The events of run $1 that no wait has taken, each with its entry in the history and whether it may start a successor.
-- With $2, also those that a wait took since a worker last held the run.
WITH unread AS (
    SELECT seq, name FROM run_events WHERE run_id = $1
    UNION ALL
    SELECT (e->>'seq')::bigint, e->>'name' FROM run_checkpoints, json_array_elements(detail->'events') e
    WHERE $2 AND run_id = $1 AND NOT by_worker AND kind = 'value' AND seq > (
        SELECT seq FROM run_history WHERE run_id = $1 AND entry->>'type' IN ('suspended', 'released', 'attempt_failed') ORDER BY seq DESC LIMIT 1)
), read AS MATERIALIZED (
    SELECT entry->>'name' AS name FROM run_history WHERE run_id = $1 AND entry->>'type' = 'event' AND seq NOT IN (SELECT seq FROM unread)
)
SELECT seq, entry, CASE WHEN entry->>'run_id' IS NULL THEN true ELSE name IN (SELECT name FROM read) END
FROM unread JOIN run_history USING (seq) WHERE run_id = $1 ORDER BY seq
