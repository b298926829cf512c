INSERT INTO runs (
    id, tenant, namespace, handler, handler_version, job, parent_id, root_id, depth, input, tags,
    subject, credential, operation, request_hash, traceparent, task_queue, workflow_type, retry, lease_seconds,
    priority, slots, triggered, run_key, chain_id, generation, retry_of, origin_id, origin_subject,
    status, entries, created_at, updated_at, start_at, not_before, deadline)
SELECT
    @id, @tenant, @namespace, @handler, @handler_version, @job, @parent_id, @root_id, @depth, @input, coalesce(@tags, '{}'::text[]),
    @subject, @credential, @operation, @request_hash, @traceparent, @task_queue, @workflow_type, @retry, @lease_seconds,
    @priority, @slots, @triggered, @key, @chain_id, @generation, nullif(@retry_of, ''), nullif(@origin_id, ''), @origin_subject,
    'queued', 1, at, at, start_at, start_at, start_at + nullif(@timeout::float8, 0) * interval '1 second'
FROM clock_timestamp() at, greatest(at, @start_at) start_at
