-- +goose NO TRANSACTION
-- +goose Up
-- Steps go on while the index is built. A build that was interrupted leaves an invalid one behind.
DROP INDEX IF EXISTS run_checkpoints_by_seq;
CREATE INDEX CONCURRENTLY run_checkpoints_by_seq ON run_checkpoints (run_id, seq);
