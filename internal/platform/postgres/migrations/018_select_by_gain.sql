-- +goose Up
-- It changes only with the state, so an admission still updates the row without touching an index.
ALTER TABLE ledger_procedures ADD COLUMN active_gain float8
    GENERATED ALWAYS AS (CASE WHEN state = 'Active' THEN improvement_sum / greatest(qualification_count, 1) END) STORED;
CREATE INDEX ledger_procedures_by_gain
    ON ledger_procedures (tenant, namespace, policy_id, context_id, active_gain DESC, id, instruction_bytes) WHERE state = 'Active';
