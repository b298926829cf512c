-- Notes that a frontend is up. If none has been for longer than $1, that was an outage.
WITH before AS (
    SELECT seen_at FROM pulse FOR UPDATE
), outage AS (
    INSERT INTO outages SELECT seen_at, clock_timestamp() FROM before WHERE seen_at < clock_timestamp() - $1::interval RETURNING ended_at
), forgotten AS (
    DELETE FROM outages WHERE ended_at < (SELECT ended_at FROM outage) - interval '1 day'
)
-- The count has the row read before it is written. Losing this write to a crash only makes the outage seem longer.
INSERT INTO pulse (seen_at) SELECT clock_timestamp() FROM (SELECT count(*) FROM outage) o WHERE set_config('synchronous_commit', 'off', true) = 'off'
ON CONFLICT (only_row) DO UPDATE SET seen_at = excluded.seen_at
