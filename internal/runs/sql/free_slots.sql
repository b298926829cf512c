-- Frees the slots of run $3 whose rules begin with $4, and returns the gates that were full, with their sizes.
-- The rules $1 have the sizes $2.
WITH freed AS (
    DELETE FROM run_slots WHERE run_id = $3 AND starts_with(rule, $4) RETURNING gate, rule, held
)
SELECT gate, size FROM freed JOIN unnest($1::text[], $2::int[]) sizes(rule, size) USING (rule)
WHERE held AND EXISTS (SELECT FROM run_slots s WHERE s.gate = freed.gate AND s.held OFFSET size - 1)
