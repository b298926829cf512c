-- +goose NO TRANSACTION
-- +goose Up
-- An index whose build was interrupted is invalid, so each is dropped first.
DROP INDEX IF EXISTS runs_by_retry;
CREATE INDEX CONCURRENTLY runs_by_retry ON runs (retry_of, created_at, id) WHERE retry_of IS NOT NULL;
DROP INDEX IF EXISTS runs_queued;
CREATE INDEX CONCURRENTLY runs_queued ON runs (tenant, namespace, handler, handler_version, not_before) WHERE status = 'queued';
SELECT keep_questions_of(runs) FROM runs WHERE ended_at IS NULL AND strpos(waits::text, '"question"') > 0 FOR SHARE;
