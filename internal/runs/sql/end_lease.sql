-- Notes that the call $2 ended the lease $1 as $3, and stores the command that tells Temporal, with $5 if the attempt failed.
-- An activity of "tenure worker" tells Temporal by returning, unless it may have timed out.
WITH ended AS (
    UPDATE run_leases SET ended_by = $2, ended_as = $3 WHERE token_hash = $1 RETURNING run_id, task_token, activity_until
)
INSERT INTO run_commands (run_id, tenant, kind, task_token, failure)
SELECT run_id, $4, 'wake', task_token, $5 FROM ended WHERE coalesce(activity_until < clock_timestamp(), true)
