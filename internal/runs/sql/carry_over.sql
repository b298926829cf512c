-- Copies the first entries of one run's journal to another, and counts them.
WITH kept AS (
    SELECT * FROM run_checkpoints c
    WHERE run_id = @old AND seq < @cut AND kind <> 'retry' AND key <> ALL(@except::text[])
        AND (@answers OR NOT EXISTS (SELECT FROM run_answers WHERE run_id = @old AND question_id = c.key))
        -- A closing after a failure that is left behind was the handler's way out from it.
        AND NOT (kind = 'closed' AND seq > coalesce((SELECT min(seq) FROM run_checkpoints WHERE run_id = @old AND key = ANY(@except::text[])), seq))
), carried AS (
    SELECT *, @after + row_number() OVER (ORDER BY seq) AS new_seq FROM kept
    WHERE CASE kind WHEN 'part' THEN detail->>'inside' IN (SELECT key FROM kept WHERE kind = 'value' AND NOT by_worker) ELSE true END
), opened AS (
    SELECT DISTINCT ON (1) entry->>'key' AS key, entry FROM run_history
    WHERE run_id = @old AND entry->>'type' IN ('wait_opened', 'carried') ORDER BY 1, seq DESC
), journal AS (
    -- An event's seq is an entry of the old history, so the event cannot be put back.
    INSERT INTO run_checkpoints (run_id, key, seq, kind, by_worker, settled, value, detail, size, created_at)
    SELECT @new, key, new_seq, kind, by_worker, settled, value, CASE WHEN by_worker THEN detail ELSE (detail::jsonb - 'events')::json END, size, @now
    FROM carried
), history AS (
    INSERT INTO run_history (run_id, seq, at, entry)
    SELECT @new, new_seq, @now, json_strip_nulls(CASE c.kind
        WHEN 'part' THEN json_build_object('type', 'carried', 'key', detail->>'inside', 'kind', 'children')
        ELSE json_build_object('type', 'carried', 'key', key, 'kind', CASE WHEN by_worker THEN 'step' ELSE entry->>'kind' END,
            'name', entry->>'name', 'child_id', entry->>'child_id') END)
    FROM carried c LEFT JOIN opened USING (key)
), answers AS (
    INSERT INTO run_answers (run_id, question_id, answer_hash, receipt)
    SELECT @new, question_id, answer_hash, receipt FROM run_answers WHERE run_id = @old AND question_id IN (SELECT key FROM carried)
)
SELECT count(*) FROM carried
