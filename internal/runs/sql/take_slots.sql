-- Gives run $3 the slots that it waits for, if there is room for all of them, and returns whether there was.
-- The rules $1 have the sizes $2.
WITH room AS (
    SELECT NOT EXISTS (
        SELECT FROM run_slots own JOIN unnest($1::text[], $2::int[]) sizes(rule, size) USING (rule) WHERE own.run_id = $3 AND NOT own.held
            AND EXISTS (SELECT FROM run_slots s WHERE s.gate = own.gate AND s.held OFFSET size - 1)) AS enough
), taken AS (
    UPDATE run_slots SET held = true WHERE run_id = $3 AND NOT held AND (SELECT enough FROM room)
)
SELECT enough FROM room
