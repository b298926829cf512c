-- Locks the runs $1 whose leases $2 hold. The placeholder may be SKIP LOCKED.
SELECT n, held.* FROM unnest($1::text[], $2::bytea[]) WITH ORDINALITY asked(run_id, hash, n), LATERAL (
    SELECT clock_timestamp() AS now, coalesce(root_id, id) AS root_id, journaled, journal_seq, waits, cancel_requested AND ending IS NULL AS stopping,
        stream_seq, stream_bytes, CASE WHEN output_lease = hash THEN output_number ELSE 0 END AS number, written, unsure_writes
    FROM runs WHERE id = run_id AND lease_holds(runs, hash) FOR NO KEY UPDATE %s
) held
