package op

import (
	"bytes"
	"context"
	"crypto/sha256"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/platform/problem"
)

const maxKeyBytes = 256

// Owned is a result that names the resource that it made. Its idempotency receipt is kept as long as that resource.
type Owned interface{ Owner() string }

// Once runs work in a transaction, at most once for the call's idempotency key.
// A repeat gets the first outcome, which is stored as JSON and so must hold no
// secret. If work fails, nothing is stored. Without a key, work just runs.
func Once[T any](ctx context.Context, db *pgxpool.Pool, c *Call, work func(pgx.Tx) (T, error)) (outcome T, err error) {
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if c.IdempotencyKey == "" {
			outcome, err = work(tx)
			return err
		}
		parts := []any{c.Tenant, c.Namespace, c.Subject, c.Operation, []byte(c.IdempotencyKey)}
		if c.Token != nil { // The holders of one maker's tokens are strangers to each other.
			parts = append(parts, c.CredentialID)
		}
		key := Hash(parts)
		request := c.RequestHash()
		// A racing request waits here for the first one's commit or rollback.
		claim, err := tx.Exec(ctx, `
			INSERT INTO idempotency_receipts (key_hash, request_hash, tenant) VALUES ($1, $2, $3)
			ON CONFLICT DO NOTHING`, key, request, c.Tenant)
		if err != nil {
			return err
		}
		if c.Replayed = claim.RowsAffected() == 0; c.Replayed {
			return replay(ctx, tx, key, request, &outcome)
		}
		if outcome, err = work(tx); err != nil {
			return err
		}
		return remember(ctx, tx, key, outcome)
	})
	return outcome, err
}

func replay(ctx context.Context, tx pgx.Tx, key, request []byte, outcome any) error {
	var first, stored []byte
	err := tx.QueryRow(ctx, `SELECT request_hash, outcome FROM idempotency_receipts WHERE key_hash = $1`, key).Scan(&first, &stored)
	if err != nil {
		return err
	}
	if !bytes.Equal(first, request) {
		return problem.Conflict("idempotency_conflict", "this Idempotency-Key was used for a different request: use a new key")
	}
	return jsonv2.Unmarshal(stored, outcome)
}

func remember(ctx context.Context, tx pgx.Tx, key []byte, outcome any) error {
	stored, err := jsonv2.Marshal(outcome)
	if err != nil {
		return err
	}
	var owner string
	if o, ok := outcome.(Owned); ok {
		owner = o.Owner()
	}
	_, err = tx.Exec(ctx, `UPDATE idempotency_receipts SET outcome = $2, owner = nullif($3, '') WHERE key_hash = $1`, key, stored, owner)
	return err
}

// RequestHash identifies the call's input, whatever its key order, spacing or surface.
// A field added in a later release must be omitzero, so that earlier hashes still match.
func (c *Call) RequestHash() []byte {
	if u := c.Upload; u != nil {
		return Hash([]any{c.input, u.Name, u.ContentType, u.SHA256()})
	}
	return Hash(c.input)
}

// Hash is the SHA-256 of v as JSON with sorted keys and no spaces. Numbers keep
// their spelling. v must be able to be JSON, as all that was decoded from it is.
func Hash(v any) []byte {
	document, err := jsonv2.Marshal(v, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = (*jsontext.Value)(&document).Format(jsontext.ReorderRawObjects(true), jsontext.AllowInvalidUTF8(true))
	}
	if err != nil {
		panic(err)
	}
	sum := sha256.Sum256(document)
	return sum[:]
}
