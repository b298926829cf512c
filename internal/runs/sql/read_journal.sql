-- The entries of run $1 after seq $2, until they hold $3 bytes. What the current lease wrote comes without its content.
SELECT seq, key, kind, own, settled, CASE WHEN NOT own THEN value END, CASE WHEN NOT own THEN detail END,
    CASE WHEN NOT by_worker AND kind = 'value' THEN (
        -- A question that was closed with its answer unread may time out when it is asked again.
        SELECT receipt->'actor'->>'subject_id' FROM run_answers WHERE run_id = $1 AND question_id = key AND value::text <> '{"timed_out":true}') END
FROM (
    SELECT *, sum(bytes) OVER (ORDER BY seq) - bytes AS bytes_before
    FROM (
        SELECT *, by_worker AND seq > (SELECT leased_at_seq FROM runs WHERE id = $1) AS own
        FROM run_checkpoints WHERE run_id = $1 AND seq > $2 ORDER BY seq LIMIT 10000
    ) page, LATERAL (SELECT CASE WHEN own THEN 0 ELSE size END AS bytes) sent
) page
WHERE bytes_before < $3 ORDER BY seq
