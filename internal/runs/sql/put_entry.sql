INSERT INTO run_checkpoints (run_id, key, seq, kind, by_worker, value, detail, size, created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
ON CONFLICT (run_id, key) DO UPDATE SET
    seq = $3, kind = $4, by_worker = $5, value = $6, detail = $7, size = $8, created_at = $9, settled = false
