package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// key identifies a case id or an evidence reference of this procedure. It is short
// whatever the text, and as a single column it leaves Postgres one index to find it by.
// The prefix keeps a procedure's entries on neighbouring pages.
func (r ProcedureRef) key(text string) []byte {
	owner := r.Tenant + "\x00" + r.Namespace + "\x00" + r.ID + "\x00"
	whole := []byte(owner + text)
	prefix, hash := sha256.Sum256(whole[:len(owner)]), sha256.Sum256(whole)
	return append(prefix[:8], hash[:24]...)
}

// receiptRow is a receipt as it is stored.
type receiptRow struct {
	sequence             int
	improvement          *float64
	caseKey, evidenceKey []byte
	outcome              Outcome
	document, digest     []byte
}

const receiptColumns = `sequence, improvement, case_key, evidence_key, outcome, receipt, digest`

func (r *receiptRow) fields() []any {
	return []any{&r.sequence, &r.improvement, &r.caseKey, &r.evidenceKey, &r.outcome, &r.document, &r.digest}
}

// qualifyingImprovement is nil unless the receipt is of a qualification trial.
func (r *AdmissionReceipt) qualifyingImprovement() *float64 {
	if r.Evaluation == nil || r.Submission.Phase != Qualification {
		return nil
	}
	return &r.Evaluation.Improvement
}

// open decodes the row's receipt. It fails if the receipt does not match the row's digest and columns.
func (r *receiptRow) open(ref ProcedureRef) (receipt AdmissionReceipt, err error) {
	unreadable := jsonv2.Unmarshal(r.document, &receipt)
	digest := sha256.Sum256(r.document)
	var fault string
	switch sub := &receipt.Submission; {
	case unreadable != nil || receipt.SchemaVersion != schemaVersion:
		fault = "does not have a schema_version that this release can read"
	case !receipt.matchesEvaluation():
		fault = "disagrees with its evaluation"
	case !bytes.Equal(digest[:], r.digest):
		fault = "has changed since it was written"
	case ref != ProcedureRef{receipt.Tenant, receipt.Namespace, receipt.ProcedureID}:
		fault = "belongs to another procedure"
	case r.sequence != receipt.Sequence, r.outcome != receipt.Outcome, !reflect.DeepEqual(r.improvement, receipt.qualifyingImprovement()),
		!bytes.Equal(r.caseKey, ref.key(sub.CaseID)), !bytes.Equal(r.evidenceKey, ref.key(sub.EvidenceRef)):
		fault = "disagrees with the columns that index it"
	default:
		return receipt, nil
	}
	return receipt, problem.New(http.StatusInternalServerError, "ledger_inconsistent", "receipt %d of procedure %q %s", r.sequence, ref.ID, fault)
}

func (r *AdmissionReceipt) matchesEvaluation() bool {
	s, t := &r.Submission, r.Evaluation
	if r.Outcome != Accepted || t == nil {
		return r.Outcome != Accepted && t == nil
	}
	return s.BaselineUtility != nil && *s.BaselineUtility == t.BaselineUtility &&
		s.CandidateUtility != nil && *s.CandidateUtility == t.CandidateUtility &&
		t.Improvement == t.CandidateUtility-t.BaselineUtility
}

// scanReceipt reads the receiptColumns.
func (r ProcedureRef) scanReceipt(row pgx.CollectableRow) (AdmissionReceipt, error) {
	var stored receiptRow
	if err := row.Scan(stored.fields()...); err != nil {
		return AdmissionReceipt{}, err
	}
	return stored.open(r)
}

// Recorded reports which of the cases have receipts, by their index.
func (r ProcedureRef) Recorded(ctx context.Context, db postgres.Querier, caseIDs []string) ([]bool, error) {
	keys := make([][]byte, len(caseIDs))
	for i, id := range caseIDs {
		keys[i] = r.key(id)
	}
	rows, _ := db.Query(ctx, `
		SELECT (SELECT true FROM ledger_receipts WHERE case_key = key) IS NOT NULL
		FROM unnest($1::bytea[]) WITH ORDINALITY given (key, place) ORDER BY place`, keys)
	return pgx.CollectRows(rows, pgx.RowTo[bool])
}

func (s *Service) procedureNumber(ctx context.Context, ref ProcedureRef) (number int64, err error) {
	err = s.db.QueryRow(ctx, `SELECT number`+fromProcedure, ref.Tenant, ref.Namespace, ref.ID).Scan(&number)
	return number, ref.explain(err)
}

// OnProcedure is embedded in the input of an operation on one procedure's receipts.
type OnProcedure struct {
	op.Namespaced
	ProcedureID string `json:"procedure_id" is:"nonblank" maxBytes:"512"`
}

type caseRequest struct {
	OnProcedure
	CaseID string `json:"case_id" is:"nonblank" maxBytes:"512"`
}

func (s *Service) getAdmission(ctx context.Context, c *op.Call, in caseRequest) (AdmissionReceipt, error) {
	ref := refIn(c, in.ProcedureID)
	rows, _ := s.db.Query(ctx, `SELECT `+receiptColumns+` FROM ledger_receipts WHERE case_key = $1`, ref.key(in.CaseID))
	receipt, err := pgx.CollectOneRow(rows, ref.scanReceipt)
	if errors.Is(err, pgx.ErrNoRows) {
		if _, err = s.procedureNumber(ctx, ref); err == nil {
			err = problem.NotFound("procedure %q has no case %q", ref.ID, in.CaseID)
		}
	}
	return receipt, err
}

type admissionQuery struct {
	OnProcedure
	Outcome Outcome `json:"outcome,omitzero" enum:"accepted,rejected,incomplete,cancelled,pending_or_unknown,unknown_consumption"`
	op.Paging
}

func (s *Service) queryAdmissions(ctx context.Context, c *op.Call, in admissionQuery) (page op.Page[AdmissionReceipt], err error) {
	var after int
	if err := in.After(&after); err != nil {
		return page, err
	}
	ref := refIn(c, in.ProcedureID)
	number, err := s.procedureNumber(ctx, ref)
	if err != nil {
		return page, err
	}
	filter := `$3 IN ('', outcome)`
	if in.Outcome != "" && in.Outcome != Accepted {
		filter = `outcome = $3 AND outcome <> 'accepted'` // As the partial index has it.
	}
	rows, _ := s.db.Query(ctx, `SELECT `+receiptColumns+` FROM ledger_receipts
		WHERE procedure = $1 AND sequence > $2 AND `+filter+` ORDER BY sequence LIMIT $4`, number, after, in.Outcome, in.Fetch())
	receipts, err := pgx.CollectRows(rows, ref.scanReceipt)
	if err != nil {
		return page, err
	}
	return op.PageOf(in.Paging, receipts, func(r AdmissionReceipt) int { return r.Sequence })
}
