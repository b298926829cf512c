WITH head AS (
    INSERT INTO canonical_documents AS d (tenant, namespace, type, id, revision, deleted, created_at)
    VALUES ($1, $2, $3, $4, 1, $5::json IS NULL, clock_timestamp())
    ON CONFLICT (tenant, namespace, type, id) DO UPDATE SET revision = d.revision + 1, deleted = excluded.deleted
    RETURNING revision, created_at)
INSERT INTO canonical_revisions (tenant, namespace, type, id, revision, data, indexes, size, transaction_id, subject, credential, created_at, updated_at)
SELECT $1, $2, $3, $4, revision, $5, $6, $7, $8, $9, $10, created_at, CASE revision WHEN 1 THEN created_at ELSE clock_timestamp() END FROM head
RETURNING revision, updated_at
