-- For each run $1, the rows that hold the events after $2, until they have $3 bytes, as one array. With it comes the id of its last event.
SELECT n, ended_at IS NOT NULL, status, continued_as, stream_seq, coalesce(last, 0), '[' || coalesce(events, '') || ']'
FROM unnest($1::text[], $2::bigint[]) WITH ORDINALITY reader(run_id, after, n) JOIN runs ON id = run_id, LATERAL (
    SELECT max(seq) AS last, string_agg(events, ',' ORDER BY seq) AS events FROM (
        SELECT *, sum(size) OVER (ORDER BY seq) - size AS bytes_before
        FROM (SELECT seq, size, events FROM run_chunks c WHERE c.run_id = reader.run_id AND seq > after ORDER BY seq LIMIT 200) next
    ) next WHERE bytes_before < $3
) page
