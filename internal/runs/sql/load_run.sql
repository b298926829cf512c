SELECT id, tenant, namespace, handler, handler_version, job, parent_id, coalesce(root_id, id) AS root_id, depth, subject, credential, traceparent,
    task_queue, workflow_type, retry, lease_seconds, deadline, created_at, priority, slots, triggered,
    status, error, waits, attempt, failures, cancel_requested, fence, lease_hash, lease_expires_at, not_before, updated_at, ended_at,
    entries, checkpoints, journaled, journal_seq, leased_at_seq, undo_declared, ending, undo_until, awaiting_slot,
    run_key AS key, continued_as, coalesce(chain_id, id) AS chain_id, generation, had_events, stream_seq, written,
    coalesce(origin_id, '') AS origin_id, origin_subject
FROM runs WHERE id = $1
