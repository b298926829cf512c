// Package tokens makes and verifies credentials for one run, which a web page may hold.
//
// A token has no grants. It can do no more than its maker could, and ends with its maker's key.
package tokens

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Service keeps the tokens of all tenants.
type Service struct {
	db   *pgxpool.Pool
	runs *runs.Service
	// limit bounds the unexpired tokens of one chain of runs.
	limit     int
	lookups   *postgres.Group[[]byte, *authz.Caller]
	keyChecks *postgres.Group[string, bool]
}

// New returns the service.
func New(db *pgxpool.Pool, runs *runs.Service, limit int) *Service {
	s := &Service{db: db, runs: runs, limit: limit}
	s.lookups, s.keyChecks = postgres.NewGroup(s.callers), postgres.NewGroup(s.keysEnded)
	return s
}

// Operations declares the route that makes a token.
func (s *Service) Operations() []*op.Operation {
	return op.Group("runs", op.Define(op.Spec{
		ID: "create_run_token", Route: "POST /v1/runs/{run_id}/tokens", Status: http.StatusCreated,
		Needs: authz.RunRead, Or: []authz.Capability{authz.RunSignal, authz.RunAnswer, authz.RunCancel}, Effect: op.Unsafe,
		Summary:     "Make a credential for one run and its successors, which a web page may hold.",
		Description: "The caller needs the capability behind each permission. The token ends with the caller's key.",
	}, s.create, runs.Located[createInput](s.runs)))
}

type createInput struct {
	runs.Ref
	Can              []authz.Permission `json:"can" enum:"follow,signal,answer,cancel" minItems:"1" maxItems:"4" doc:"With follow it reads the run's status, progress, streams, open questions and result, and not its input, steps or history."`
	ExpiresInSeconds float64            `json:"expires_in_seconds,omitzero" exclusiveMinimum:"0" maximum:"7776000" doc:"An hour if omitted."`
}

// RunToken is a new credential for one run.
type RunToken struct {
	ID        string             `json:"id" doc:"The credential_id of what is done with it."`
	RunID     string             `json:"run_id"`
	Secret    string             `json:"secret" doc:"Shown once."`
	Can       []authz.Permission `json:"can" enum:"follow,signal,answer,cancel"`
	ExpiresAt time.Time          `json:"expires_at" doc:"No later than its maker's credential expires."`
}

const secretPrefix = "tnt"

// Is reports whether a secret has the form of a token.
func Is(secret string) bool { return strings.HasPrefix(secret, secretPrefix+"_") }

func (s *Service) create(ctx context.Context, c *op.Call, in createInput) (RunToken, error) {
	for _, p := range in.Can {
		if err := c.RequireToDelegate(p, c.Scope); err != nil {
			return RunToken{}, err
		}
	}
	if err := s.runs.RequireUpgraded(ctx); err != nil {
		return RunToken{}, err
	}
	made := RunToken{ID: token.New("tok"), RunID: in.RunID, Secret: token.New(secretPrefix), Can: slices.Compact(slices.Sorted(slices.Values(in.Can)))}
	// Each new token clears away some that have expired, so they never pile up.
	rows, _ := s.db.Query(ctx, `
		WITH expired AS (
			DELETE FROM run_tokens WHERE secret_hash IN (SELECT secret_hash FROM run_tokens WHERE expires_at < now() ORDER BY expires_at LIMIT 10 FOR UPDATE SKIP LOCKED))
		INSERT INTO run_tokens (secret_hash, id, tenant, subject, credential, chain_id, generation, can, expires_at)
		SELECT $1, $2, $3, $4, $5, $6, $7, $8, least(now() + $9::interval, $10)
		WHERE (SELECT count(*) FROM run_tokens WHERE chain_id = $6 AND expires_at > now()) < $11
		RETURNING expires_at`,
		token.Hash(made.Secret), made.ID, c.Tenant, c.Subject, c.CredentialID, c.Lineage.ChainID, c.Lineage.Generation, made.Can,
		cmp.Or(protocol.Seconds(in.ExpiresInSeconds), time.Hour), c.ExpiresAt, s.limit)
	stored, err := pgx.ForEachRow(rows, []any{&made.ExpiresAt}, func() error { return nil })
	if err == nil && stored.RowsAffected() == 0 {
		err = problem.Invalid("run_id", "already has %d tokens that have not expired, which is the limit", s.limit)
	}
	return made, err
}

func errEnded() error {
	return problem.Unauthenticated("the run's token is unknown or has expired, or its maker's key has ended")
}

// Authenticate returns the caller that a token stands for.
func (s *Service) Authenticate(ctx context.Context, secret string) (*authz.Caller, error) {
	caller, err := s.lookups.Do(ctx, token.Hash(secret))
	if err != nil {
		return nil, err
	}
	if caller == nil {
		return nil, errEnded()
	}
	maker := caller.Token.Maker
	maker.RecheckWith(func(ctx context.Context) error {
		ended, err := s.keyChecks.Do(ctx, maker.CredentialID)
		if ended {
			return errEnded()
		}
		return err
	})
	caller.RecheckWith(func(ctx context.Context) error {
		if time.Now().After(*caller.ExpiresAt) {
			return errEnded()
		}
		return maker.Recheck(ctx)
	})
	return caller, nil
}

// keyEnded is false of a credential that is not a key. Such a one has passed its expiry on to its tokens.
const keyEnded = `EXISTS (SELECT FROM api_keys k WHERE k.id = credential AND (k.revoked_at IS NOT NULL OR k.expires_at <= now()))`

// callers returns the caller of each secret's hash, or nil.
func (s *Service) callers(ctx context.Context, hashes [][]byte) ([]*authz.Caller, error) {
	callers := make([]*authz.Caller, len(hashes))
	return callers, postgres.EachByIndex(ctx, s.db, func(row pgx.Row) error {
		var n int
		t := &authz.RunToken{Maker: &authz.Caller{}}
		c := &authz.Caller{Token: t}
		err := row.Scan(&n, &c.Tenant, &c.Subject, &c.CredentialID, &c.ExpiresAt, &t.Maker.CredentialID, &t.Run.ChainID, &t.Run.Generation, &t.Can)
		if err == nil {
			callers[n-1] = c
		}
		return err
	}, `
		SELECT n, tenant, subject, id, expires_at, credential, chain_id, generation, can
		FROM unnest($1::bytea[]) WITH ORDINALITY asked(secret_hash, n) JOIN run_tokens USING (secret_hash)
		WHERE expires_at > now() AND NOT `+keyEnded, hashes)
}

func (s *Service) keysEnded(ctx context.Context, ids []string) (ended []bool, err error) {
	err = postgres.EachByIndex(ctx, s.db, func(row pgx.Row) error { return row.Scan(&ended) },
		`SELECT array_agg(`+keyEnded+` ORDER BY n) FROM unnest($1::text[]) WITH ORDINALITY asked(credential, n)`, ids)
	return ended, err
}
