-- Wakes run $1 if it may be waiting for its child $2. A wait for a child opens in the
-- transaction that makes or locks that child, so one of the two always sees the other.
WITH parent AS (
    SELECT id, tenant, status FROM runs WHERE id = $1 AND (strpos(waits::text, $2) > 0 OR strpos(waits::text, '"children"') > 0)
), woken AS (
    INSERT INTO run_commands (run_id, tenant, kind) SELECT id, tenant, 'child_ended' FROM parent
)
SELECT (SELECT status FROM parent)
