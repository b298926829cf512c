-- +goose NO TRANSACTION
-- +goose Up
-- An index whose build was interrupted is invalid, so each is dropped first.
DROP INDEX IF EXISTS runs_open_by_root;
CREATE INDEX CONCURRENTLY runs_open_by_root ON runs (root_id) WHERE root_id IS NOT NULL AND ended_at IS NULL;
DROP INDEX IF EXISTS runs_by_queue;
CREATE INDEX CONCURRENTLY runs_by_queue ON runs (task_queue, status, not_before) WHERE status IN ('queued', 'running') AND NOT awaiting_slot;
DROP INDEX IF EXISTS runs_held_jobs;
CREATE INDEX CONCURRENTLY runs_held_jobs ON runs (tenant, priority, created_at) WHERE status = 'queued' AND awaiting_slot AND slots IS NULL;
