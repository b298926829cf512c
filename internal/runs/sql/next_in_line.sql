-- Gives its slots to the first run that waits at one of the gates $3, of the sizes $4, and has room at all of its own.
-- The rules $1 have the sizes $2, and a rule that is not among them limits nothing.
WITH sizes AS (
    SELECT * FROM unnest($1::text[], $2::int[]) s(rule, size)
), with_room AS (
    SELECT id FROM unnest($3::bytea[], $4::int[]) g(id, size) WHERE NOT EXISTS (SELECT FROM run_slots WHERE gate = id AND held OFFSET size - 1)
), first AS (
    SELECT run_id FROM with_room g, LATERAL (
        SELECT run_id, priority, arrived_at FROM run_slots w
        WHERE gate = g.id AND NOT held AND NOT EXISTS (
            SELECT FROM run_slots other JOIN sizes USING (rule) WHERE other.run_id = w.run_id AND other.gate <> g.id AND NOT other.held
                AND EXISTS (SELECT FROM run_slots WHERE gate = other.gate AND held OFFSET size - 1) OFFSET 0)
        ORDER BY priority, arrived_at LIMIT 1
    ) line ORDER BY priority, arrived_at LIMIT 1
), given AS (
    UPDATE run_slots SET held = true WHERE run_id = (SELECT run_id FROM first)
)
SELECT run_id FROM first
