package keys

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Operations declares the key routes.
func (s *Service) Operations() []*op.Operation {
	return op.Group("keys",
		op.Define(op.Spec{
			ID: "create_key", Route: "POST /v1/keys", Status: http.StatusCreated,
			Needs: authz.KeysAdmin, Effect: op.Keyed,
			Summary: "Make an API key that holds no more than the caller does.",
		}, s.create),
		op.Define(op.Spec{
			ID: "list_keys", Route: "GET /v1/keys",
			Needs: authz.KeysAdmin, Effect: op.Read,
			Summary: "List the tenant's keys, newest first.",
		}, s.list),
		op.Define(op.Spec{
			ID: "rotate_key", Route: "POST /v1/keys/{key_id}/rotate", Status: http.StatusCreated,
			Needs: authz.KeysAdmin, Effect: op.Keyed,
			Summary: "Replace a key by a new one with the same subject, grants and expiry.",
		}, s.rotate),
		op.Define(op.Spec{
			ID: "revoke_key", Route: "DELETE /v1/keys/{key_id}",
			Needs: authz.KeysAdmin, Effect: op.Idempotent,
			Summary: "Revoke a key. It fails on every instance at its next request, and its open polls and streams are given nothing more.",
		}, s.revoke),
	)
}

// KeyRef is an input that names a key.
type KeyRef struct {
	KeyID string `json:"key_id" maxBytes:"128"`
}

type rotateInput struct {
	KeyRef
	GraceSeconds float64 `json:"grace_seconds,omitzero" minimum:"0" maximum:"2592000" doc:"How long the old key goes on working. It stops at once if this is omitted."`
}

func (s *Service) create(ctx context.Context, c *op.Call, in Request) (issued IssuedKey, err error) {
	issued.Key, err = op.Once(ctx, s.db, c, func(tx pgx.Tx) (Key, error) {
		if err := in.normalize(); err != nil {
			return Key{}, err
		}
		if err := requireWithinCaller(c.Caller, in.Grants, in.ExpiresAt); err != nil {
			return Key{}, err
		}
		issued.Secret = newSecret()
		return insert(ctx, tx, c.Tenant, in, issued.Secret)
	})
	return issued, err
}

func (s *Service) list(ctx context.Context, c *op.Call, in op.Paging) (op.Page[Key], error) {
	before, err := in.Before()
	if err != nil {
		return op.Page[Key]{}, err
	}
	rows, _ := s.db.Query(ctx, `
		SELECT `+columns+` FROM api_keys WHERE tenant = $1 AND (created_at, id) < ($2, $3)
		ORDER BY created_at DESC, id DESC LIMIT $4`, c.Tenant, before.At, before.ID, in.Fetch())
	keys, err := pgx.CollectRows(rows, scanKey)
	if err != nil {
		return op.Page[Key]{}, err
	}
	return op.PageOf(in, keys, func(k Key) op.Newest { return op.Newest{At: k.CreatedAt, ID: k.ID} })
}

func (s *Service) rotate(ctx context.Context, c *op.Call, in rotateInput) (issued IssuedKey, err error) {
	issued.Key, err = op.Once(ctx, s.db, c, func(tx pgx.Tx) (Key, error) {
		old, err := lock(ctx, tx, c.Caller, in.KeyID)
		if err != nil {
			return Key{}, err
		}
		if old.RevokedAt != nil || old.ReplacedBy != nil || (old.ExpiresAt != nil && old.ExpiresAt.Before(time.Now())) {
			return Key{}, problem.Conflict("key_ended", "key %s is revoked, replaced or expired: create a new one", old.ID)
		}
		issued.Secret = newSecret()
		key, err := insert(ctx, tx, c.Tenant, Request{old.Subject, old.Grants, old.ExpiresAt}, issued.Secret)
		if err != nil {
			return Key{}, err
		}
		if in.GraceSeconds > 0 {
			_, err = tx.Exec(ctx, `UPDATE api_keys SET expires_at = least(expires_at, now() + make_interval(secs => $3)), replaced_by = $2 WHERE id = $1`,
				old.ID, key.ID, in.GraceSeconds)
		} else {
			_, err = tx.Exec(ctx, `UPDATE api_keys SET revoked_at = now(), replaced_by = $2 WHERE id = $1`, old.ID, key.ID)
		}
		return key, err
	})
	return issued, err
}

func (s *Service) revoke(ctx context.Context, c *op.Call, in KeyRef) (key Key, err error) {
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if key, err = lock(ctx, tx, c.Caller, in.KeyID); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `
			UPDATE api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING revoked_at`,
			key.ID).Scan(&key.RevokedAt)
	})
	return key, err
}

// lock returns a key that the caller may change.
func lock(ctx context.Context, tx pgx.Tx, caller *authz.Caller, id string) (Key, error) {
	rows, _ := tx.Query(ctx, `SELECT `+columns+` FROM api_keys WHERE tenant = $1 AND id = $2 FOR UPDATE`, caller.Tenant, id)
	key, err := pgx.CollectOneRow(rows, scanKey)
	if errors.Is(err, pgx.ErrNoRows) {
		return key, problem.NotFound("there is no key %q", id)
	}
	if err != nil {
		return key, err
	}
	return key, requireWithinCaller(caller, key.Grants, key.ExpiresAt)
}

// requireWithinCaller refuses a key that has grants that the caller lacks, or that expires later than the caller's credential.
func requireWithinCaller(caller *authz.Caller, grants []authz.Grant, expiry *time.Time) error {
	for _, g := range grants {
		if !caller.Holds(g) {
			return problem.Forbidden("the key holds %s, and subject %q does not", g, caller.Subject)
		}
	}
	if own := caller.ExpiresAt; own != nil && (expiry == nil || expiry.After(*own)) {
		return problem.Forbidden("the key outlives the caller's credential, which expires at %s", own.Format(time.RFC3339))
	}
	return nil
}
