-- Of the ended run $1: the entry at which its undo began, the last step or wait before that, and the earliest step that was undone.
WITH began AS (
    SELECT min(seq) AS seq FROM run_history WHERE run_id = $1 AND entry->>'type' = 'undo_started'
), undone AS (
    SELECT step.key, step.seq FROM run_checkpoints undo JOIN run_checkpoints step ON step.run_id = $1 AND step.key = substr(undo.key, 6)
    WHERE undo.run_id = $1 AND undo.seq > (SELECT seq FROM began) AND undo.key LIKE 'undo:%' AND undo.kind = 'value'
    ORDER BY step.seq LIMIT 1
)
SELECT coalesce(began.seq, 0),
    coalesce((
        SELECT seq FROM run_history WHERE run_id = $1 AND seq < coalesce(began.seq, seq + 1)
            AND (entry->>'type' IN ('step', 'step_failed', 'wait_opened')
                OR (entry->>'type' = 'suspended' AND NOT (SELECT journaled FROM runs WHERE id = $1)))
        ORDER BY seq DESC LIMIT 1), 0),
    coalesce(undone.key, ''), coalesce(undone.seq, 0)
FROM began LEFT JOIN undone ON true
