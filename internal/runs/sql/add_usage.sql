-- Adds the amounts $4 of the names $3 to the steps $2 of the runs $1, and to the sums of those runs and of their ancestors.
-- The rows are taken in one order, so two of these cannot wait for each other.
WITH RECURSIVE given AS (
    SELECT run_id COLLATE "C" AS run_id, step, name, amount::numeric FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) g(run_id, step, name, amount)
), sums AS (
    SELECT run_id, name, amount FROM given
    UNION ALL SELECT parent_id, name, amount FROM sums JOIN runs ON id = run_id WHERE parent_id IS NOT NULL
)
INSERT INTO run_usage (run_id, step, name, amount)
SELECT run_id, step, name, sum(amount) FROM (SELECT * FROM given WHERE step <> '' UNION ALL SELECT run_id, '', name, amount FROM sums) amounts
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
ON CONFLICT (run_id, step, name) DO UPDATE SET amount = run_usage.amount + excluded.amount
