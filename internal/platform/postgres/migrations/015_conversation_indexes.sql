-- +goose NO TRANSACTION
-- +goose Up
-- An index whose build was interrupted is invalid, so each is dropped first.
DROP INDEX IF EXISTS runs_open_by_key;
CREATE UNIQUE INDEX CONCURRENTLY runs_open_by_key ON runs (tenant, namespace, handler, run_key) WHERE run_key IS NOT NULL AND ended_at IS NULL;
DROP INDEX IF EXISTS runs_by_key;
CREATE INDEX CONCURRENTLY runs_by_key ON runs (tenant, namespace, run_key, created_at, id) WHERE run_key IS NOT NULL;
DROP INDEX IF EXISTS runs_by_chain;
CREATE INDEX CONCURRENTLY runs_by_chain ON runs (chain_id, generation) WHERE chain_id IS NOT NULL;
UPDATE runs SET had_events = true WHERE ended_at IS NULL AND id IN (SELECT run_id FROM run_events);
