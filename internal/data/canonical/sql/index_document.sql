-- A statement of its own, so that it sees the entries of a writer that write_document waited for.
WITH dropped AS (
    DELETE FROM canonical_entries WHERE id = $4 AND type = $3 AND tenant = $1 AND namespace = $2 AND name <> ALL ($5::text[]))
INSERT INTO canonical_entries AS e (tenant, namespace, type, id, name, value)
SELECT $1, $2, $3, $4, name, value FROM unnest($5::text[], $6::bytea[]) AS declared (name, value)
ON CONFLICT (id, type, tenant, namespace, name) DO UPDATE SET value = excluded.value WHERE e.value <> excluded.value
