-- Gives the fan-out $2 of the retry $1 the children of handler $5 that succeeded for the old run, where the input at a place is the same.
-- $4 holds the hashes of the inputs from place $3 on.
UPDATE run_fanouts f SET child_id = child.id, input = 'null'
FROM run_checkpoints marker, unnest($4::bytea[]) WITH ORDINALITY given(hash, n), run_checkpoints part, runs child
WHERE marker.run_id = $1 AND marker.key = $2 AND marker.kind = 'retry'
    AND part.run_id = CASE marker.kind WHEN 'retry' THEN marker.detail->>'reuse_from' END AND part.key = $2 || E'\x1f' || ($3::int + n - 1)
    -- A result may hold a NUL, which Postgres cannot take out of JSON, so the id is read from the text.
    AND child.id = substring(left(part.value::text, 100) FROM '^\{"run_id":"(\w+)","status":"succeeded"')
    AND child.request_hash = hash AND child.handler = $5
    AND f.run_id = $1 AND f.key = $2 AND f.place = $3::int + n - 1
