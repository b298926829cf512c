// Package artifacts keeps the files that handlers save on their runs.
//
// Only the holder of the run's lease can save one. A name saved again is replaced,
// so a step that runs twice leaves one file. They go when the run does.
package artifacts

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/blobs"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Service keeps the artifacts of all runs.
type Service struct {
	DB        *pgxpool.Pool
	Runs      *runs.Service
	Blobs     *blobs.Store
	MaxPerRun int
}

// Operations declares the artifact routes.
func (s *Service) Operations() []*op.Operation {
	return []*op.Operation{
		op.Define(op.Spec{
			ID: "save_artifact", Route: "POST /v1/leases/artifact", Group: "leases", Upload: op.Multipart,
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary: "Store a file on the leased run, in place of any with that name.",
		}, s.save, runs.LocatedByLease[protocol.SaveArtifact](s.Runs)),
		op.Define(op.Spec{
			ID: "list_run_artifacts", Route: "GET /v1/runs/{run_id}/artifacts", Group: "runs",
			Needs: authz.RunRead, Jobs: true, Content: true, Effect: op.Read, MCP: op.Tool,
			Summary: "List the files that a run has saved, by name.",
		}, s.list, runs.Located[listInput](s.Runs)),
		op.Define(op.Spec{
			ID: "get_run_artifact", Route: "GET /v1/runs/{run_id}/artifacts/{artifact_id}", Group: "runs", Download: op.Binary,
			Needs: authz.RunRead, Jobs: true, Content: true, Effect: op.Read,
			Summary: "Download a file that a run has saved, or a range of it.",
		}, s.get, runs.Located[getInput](s.Runs)),
	}
}

const columns = `id, name, size, sha256, content_type, updated_at`

func (s *Service) save(ctx context.Context, c *op.Call, in protocol.SaveArtifact) (a protocol.Artifact, err error) {
	name := cmp.Or(in.Name, c.Upload.Name)
	if name == "" {
		return a, problem.Invalid("name", "is required when the file has none")
	}
	hasRoom := func(tx pgx.Tx, runID string) error {
		var others int
		err := tx.QueryRow(ctx, `SELECT count(*) FROM run_artifacts WHERE run_id = $1 AND name <> $2`, runID, name).Scan(&others)
		if limit := s.MaxPerRun; others >= limit {
			return problem.Invalid("name", "would take the run past its limit of %d artifacts", limit)
		}
		return err
	}
	// Check before the upload too, so that a refusal comes without reading the file.
	if err := s.Runs.Fenced(ctx, in.Ref, hasRoom); err != nil {
		return a, err
	}
	return blobs.Put(ctx, s.Blobs, c.Upload, func(b blobs.Blob) (protocol.Artifact, error) {
		err := s.Runs.Fenced(ctx, in.Ref, func(tx pgx.Tx, runID string) error {
			if err := cmp.Or(hasRoom(tx, runID), blobs.Keep(ctx, tx, b)); err != nil {
				return err
			}
			rows, _ := tx.Query(ctx, `
				INSERT INTO run_artifacts (run_id, name, id, blob, size, sha256, content_type) VALUES ($1, $2, $3, $4, $5, $6, $7)
				ON CONFLICT (run_id, name) DO UPDATE SET blob = $4, size = $5, sha256 = $6, content_type = $7, updated_at = now()
				RETURNING `+columns, runID, name, token.New("art"), b.Name, b.Size, b.SHA256, c.Upload.ContentType)
			a, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[protocol.Artifact])
			return err
		})
		return a, err
	})
}

type listInput struct {
	runs.Ref
	op.Paging
}

func (s *Service) list(ctx context.Context, _ *op.Call, in listInput) (page op.Page[protocol.Artifact], err error) {
	var after string
	if err := in.After(&after); err != nil {
		return page, err
	}
	rows, _ := s.DB.Query(ctx, `SELECT `+columns+` FROM run_artifacts WHERE run_id = $1 AND name > $2 ORDER BY name LIMIT $3`, in.RunID, after, in.Fetch())
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[protocol.Artifact])
	if err != nil {
		return page, err
	}
	return op.PageOf(in.Paging, found, func(a protocol.Artifact) string { return a.Name })
}

type getInput struct {
	runs.Ref
	ArtifactID string `json:"artifact_id" maxBytes:"128"`
	blobs.Reading
}

func (s *Service) get(ctx context.Context, _ *op.Call, in getInput) (op.Download, error) {
	d, err := s.Blobs.Download(ctx, `SELECT blob, name, sha256, content_type FROM run_artifacts WHERE run_id = $1 AND id = $2`, in.RunID, in.ArtifactID)
	if errors.Is(err, pgx.ErrNoRows) {
		err = problem.NotFound("the run has no artifact %q", in.ArtifactID)
	}
	return d, err
}
