INSERT INTO canonical_outbox (tenant, namespace, id, topic, key, lane, payload, size, max_attempts, transaction_id, head)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NOT EXISTS (SELECT FROM canonical_outbox WHERE lane = $6 AND head))
