UPDATE runs SET
    status = @status, error = @error, waits = @waits, attempt = @attempt, failures = @failures, result = coalesce(@result, result),
    cancel_requested = @cancel_requested, fence = @fence, not_before = @not_before, updated_at = @updated_at, ended_at = @ended_at,
    lease_hash = @lease_hash, lease_expires_at = @lease_expires_at,
    lease_relayed_at = CASE WHEN lease_hash = @lease_hash THEN lease_relayed_at ELSE @now END,
    entries = @entries, checkpoints = @checkpoints, journaled = @journaled, journal_seq = @journal_seq, leased_at_seq = @leased_at_seq,
    undo_declared = @undo_declared, ending = @ending, undo_until = @undo_until, awaiting_slot = @awaiting_slot,
    continued_as = @continued_as, had_events = @had_events
WHERE id = @id
