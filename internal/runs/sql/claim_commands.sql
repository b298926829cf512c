-- Claims the commands that are overdue, up to $1 of each tenant. Moving relay_at on keeps one that fails from holding up the rest.
WITH RECURSIVE tenants AS (
    SELECT min(tenant) AS name FROM run_commands
    UNION ALL SELECT (SELECT min(tenant) FROM run_commands WHERE tenant > name) FROM tenants WHERE name IS NOT NULL
), claimed AS (
    UPDATE run_commands SET relay_at = now() + interval '3 seconds' WHERE id = ANY (ARRAY(
        SELECT due.id FROM tenants, LATERAL (
            SELECT id, relay_at FROM run_commands WHERE tenant = name AND relay_at < now() ORDER BY relay_at LIMIT $1 FOR UPDATE SKIP LOCKED
        ) due ORDER BY relay_at LIMIT 256))
    RETURNING run_id
)
SELECT DISTINCT run_id FROM claimed
