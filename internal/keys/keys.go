// Package keys issues and verifies API keys.
//
// A secret is shown once and stored hashed. Every request reads its key from
// Postgres, so a revoked one fails on every instance at once.
package keys

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/auth"
	"github.com/tenure/tenure/internal/postgres"
	"github.com/tenure/tenure/internal/problem"
	"github.com/tenure/tenure/internal/token"
)

// Service keeps the keys of all tenants.
type Service struct{ db *pgxpool.Pool }

// New returns the service.
func New(db *pgxpool.Pool) *Service { return &Service{db} }

// Key is an API key, without its secret.
type Key struct {
	ID         string       `json:"id"`
	Subject    string       `json:"subject"`
	Grants     []auth.Grant `json:"grants"`
	CreatedAt  time.Time    `json:"created_at"`
	ExpiresAt  *time.Time   `json:"expires_at"`
	RevokedAt  *time.Time   `json:"revoked_at"`
	ReplacedBy *string      `json:"replaced_by" doc:"The key that rotation made from this one."`
}

// Owner keeps an idempotency receipt for as long as the key.
func (k Key) Owner() string { return k.ID }

const columns = `id, subject, grants, created_at, expires_at, revoked_at, replaced_by`

// IssuedKey is a new key.
type IssuedKey struct {
	Key
	Secret string `json:"secret,omitzero" doc:"Shown once. The replay of a request leaves it out."`
}

// Request describes a key to make.
type Request struct {
	Subject   string       `json:"subject" minLength:"1" maxBytes:"512" doc:"Who the key speaks for."`
	Grants    []auth.Grant `json:"grants" maxItems:"100"`
	ExpiresAt *time.Time   `json:"expires_at,omitzero"`
}

func (r *Request) normalize() (err error) {
	if strings.TrimSpace(r.Subject) == "" || r.Subject != problem.Clean(r.Subject, 512) {
		return problem.Invalid("subject", "must be 1 to 512 bytes of text and not blank")
	}
	for _, prefix := range []string{auth.OIDCPrefix, auth.CertificatePrefix, auth.ProxyPrefix} {
		if strings.HasPrefix(r.Subject, prefix) {
			return problem.Invalid("subject", "must not begin with %q, which marks another kind of credential", prefix)
		}
	}
	if r.ExpiresAt != nil && !r.ExpiresAt.After(time.Now()) {
		return problem.Invalid("expires_at", "is in the past")
	}
	grants := make([]auth.Grant, len(r.Grants))
	for i, g := range r.Grants {
		if grants[i], err = g.Normal(); err != nil {
			return problem.Invalid(fmt.Sprintf("grants[%d]", i), "%v", err)
		}
	}
	r.Grants = grants
	return nil
}

// Issue makes a key on the authority of whoever can reach the database.
func (s *Service) Issue(ctx context.Context, tenant string, r Request) (issued IssuedKey, err error) {
	if !auth.IsName(tenant) {
		return issued, problem.Invalid("tenant", "must match %s", auth.NamePattern)
	}
	if err := r.normalize(); err != nil {
		return issued, err
	}
	issued.Secret = newSecret()
	issued.Key, err = insert(ctx, s.db, tenant, r, issued.Secret)
	return issued, err
}

const secretPrefix = "tnr"

func newSecret() string { return token.New(secretPrefix) }

func insert(ctx context.Context, db postgres.Querier, tenant string, r Request, secret string) (Key, error) {
	rows, _ := db.Query(ctx, `
		INSERT INTO api_keys (id, tenant, subject, secret_hash, grants, expires_at)
		VALUES ($1, $2, $3, $4, $5, $6) RETURNING `+columns,
		token.New("key"), tenant, r.Subject, token.Hash(secret), r.Grants, r.ExpiresAt)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Key])
}

// Authenticate returns the caller that a secret stands for.
func (s *Service) Authenticate(ctx context.Context, secret string) (*auth.Caller, error) {
	var c auth.Caller
	err := s.db.QueryRow(ctx, `
		SELECT tenant, subject, id, grants, expires_at FROM api_keys
		WHERE secret_hash = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())`,
		token.Hash(secret)).Scan(&c.Tenant, &c.Subject, &c.CredentialID, &c.Grants, &c.ExpiresAt)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, problem.Unauthenticated("the API key is unknown, expired or revoked")
	}
	return &c, err
}

// RequireStanding refuses an actor whose key has been revoked or has expired, for work that
// outlasts its request. Rotation is not revocation: the key that replaced it then answers.
// Other kinds of credential cannot be asked after, and stand.
func (s *Service) RequireStanding(ctx context.Context, actor auth.Actor) error {
	var ended bool
	err := s.db.QueryRow(ctx, `
		WITH RECURSIVE line AS (
			SELECT replaced_by, revoked_at, expires_at FROM api_keys WHERE id = $1 AND subject = $2
			UNION ALL SELECT k.replaced_by, k.revoked_at, k.expires_at FROM api_keys k JOIN line ON k.id = line.replaced_by)
		SELECT EXISTS (SELECT FROM line WHERE replaced_by IS NULL AND (revoked_at IS NOT NULL OR expires_at <= now()))`,
		actor.CredentialID, actor.SubjectID).Scan(&ended)
	if ended {
		return problem.Unauthenticated("key %s of subject %q has been revoked or has expired", actor.CredentialID, actor.SubjectID)
	}
	return err
}
