package ledger

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

type admissionRequest struct {
	OnProcedure
	Submission Submission `json:"submission"`
}

type batchRequest struct {
	OnProcedure
	Submissions    []Submission `json:"submissions" is:"batch" minItems:"1"`
	StopAtDecision bool         `json:"stop_at_decision,omitzero" doc:"End at the first receipt whose state_after is not the state that its phase needs."`
}

// AdmissionBatch holds the receipts of a batch, in the order of its submissions.
type AdmissionBatch struct {
	Receipts []AdmissionReceipt `json:"receipts"`
}

func (s *Service) admitOne(ctx context.Context, c *op.Call, in admissionRequest) (AdmissionReceipt, error) {
	receipts, err := s.Admit(ctx, refIn(c, in.ProcedureID), c.Actor(), []Submission{in.Submission}, false)
	if p := problem.As(err); p != nil && p.Code == caseConflict {
		err = conflictAt("submission", p.Errors[0].Message)
	}
	if err != nil {
		return AdmissionReceipt{}, err
	}
	return receipts[0], nil
}

func (s *Service) admitBatch(ctx context.Context, c *op.Call, in batchRequest) (AdmissionBatch, error) {
	receipts, err := s.Admit(ctx, refIn(c, in.ProcedureID), c.Actor(), in.Submissions, in.StopAtDecision)
	return AdmissionBatch{receipts}, err
}

// Admit gives each submission a receipt in one transaction, which locks only this procedure. It checks that the actor is the
// policy's evaluator. The caller must have checked that the actor holds procedure_evaluate here, and that the submissions fit their
// schema.
func (s *Service) Admit(ctx context.Context, ref ProcedureRef, actor authz.Actor, submissions []Submission, stopAtDecision bool) ([]AdmissionReceipt, error) {
	if receipt, err := s.admitOptimistically(ctx, ref, actor, submissions); receipt != nil || err != nil {
		return receipt, err
	}
	// BEGIN and COMMIT are sent in the same batches as the statements, which takes half the round trips of a pgx.Tx.
	conn, err := s.db.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if conn.Conn().PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // If this fails, Release closes the connection.
		}
		conn.Release()
	}()
	a := newAdmission(conn, ref, actor, submissions)
	if err := a.begin(ctx); err != nil {
		return nil, ref.explain(err)
	}
	if err := a.policy.RequireEvaluator(actor, ref); err != nil {
		return nil, err
	}
	receipts := make([]AdmissionReceipt, 0, len(submissions))
	for i := range submissions {
		receipt, err := a.take(i, &submissions[i])
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, *receipt)
		if stopAtDecision && receipt.StateAfter != receipt.Submission.Phase.Needs() {
			break
		}
	}
	if len(a.added.sequences) > 0 {
		if err := a.commit(ctx); err != nil {
			return nil, err
		}
		s.cacheSnapshot(ref, a.snapshot)
	}
	return receipts, nil
}

// admission is one transaction on one procedure.
type admission struct {
	db    postgres.Querier
	ref   ProcedureRef
	actor authz.Actor

	snapshot
	now time.Time
	// The keys of each submission, and what is known of those cases and references.
	caseKeys, evidenceKeys [][]byte
	cases                  map[string]*AdmissionReceipt
	evidenceAccepted       map[string]bool

	// added holds the new receipts, a column at a time.
	added struct {
		sequences              []int64
		improvements           []*float64
		caseKeys, evidenceKeys [][]byte
		outcomes               []string
		documents, digests     [][]byte
	}
}

func newAdmission(db postgres.Querier, ref ProcedureRef, actor authz.Actor, submissions []Submission) *admission {
	a := &admission{db: db, ref: ref, actor: actor}
	for i := range submissions {
		a.caseKeys = append(a.caseKeys, ref.key(submissions[i].CaseID))
		a.evidenceKeys = append(a.evidenceKeys, ref.key(submissions[i].EvidenceRef))
	}
	a.cases, a.evidenceAccepted = make(map[string]*AdmissionReceipt, len(submissions)), make(map[string]bool, len(submissions))
	return a
}

// transactionSettings overrides the server's configuration for one transaction. It turns synchronous_commit on, so that an
// acknowledged receipt is on disk. It sets idle_in_transaction_session_timeout, so that a hung frontend loses the lock. And it
// adds PlanByIndex, so that a sequential scan planned while the tables were small is not cached.
const transactionSettings = `CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END,
	set_config('idle_in_transaction_session_timeout', '30s', true), ` + postgres.PlanByIndex

const lockSQL = `SELECT ` + procedureRowColumns + `, clock_timestamp(), ` + transactionSettings + fromProcedure + ` FOR NO KEY UPDATE`

// begin locks the procedure and reads the receipts that bear on the submissions.
func (a *admission) begin(ctx context.Context) error {
	var batch pgx.Batch
	batch.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	batch.Queue(lockSQL, a.ref.Tenant, a.ref.Namespace, a.ref.ID).QueryRow(func(row pgx.Row) error {
		err := a.scan(row, &a.now, nil, nil, nil, nil)
		a.readAt, a.readAtHere = a.now, time.Now()
		return err
	})
	// This is a separate statement so that, under READ COMMITTED, it sees the receipts committed while the lock was awaited.
	batch.Queue(`SELECT `+receiptColumns+` FROM ledger_receipts
		WHERE case_key = ANY($1) OR (evidence_key = ANY($2) AND outcome = 'accepted')`,
		a.caseKeys, a.evidenceKeys).Query(func(rows pgx.Rows) error {
		earlier, err := pgx.CollectRows(rows, a.ref.scanReceipt)
		for i := range earlier {
			a.remember(&earlier[i])
		}
		return err
	})
	return a.db.SendBatch(ctx, &batch).Close()
}

func (a *admission) remember(r *AdmissionReceipt) {
	a.cases[r.Submission.CaseID] = r
	if r.Outcome == Accepted {
		a.evidenceAccepted[r.Submission.EvidenceRef] = true
	}
}

// take returns the receipt of submission i: the existing one if its case has one, or else a new one that commit will store.
func (a *admission) take(i int, sub *Submission) (*AdmissionReceipt, error) {
	if first := a.cases[sub.CaseID]; first != nil {
		if field := first.Submission.Differs(*sub); field != "" {
			return nil, conflictAt(indexed("submissions", i),
				fmt.Sprintf("case %q was submitted with another %s: a corrected case needs a new case_id", sub.CaseID, field))
		}
		return first, nil
	}
	var r ruling
	r, a.standing = a.advance(&a.binding, sub, a.evidenceAccepted[sub.EvidenceRef], a.now)
	receipt := &AdmissionReceipt{
		SchemaVersion: schemaVersion, Tenant: a.ref.Tenant, Namespace: a.ref.Namespace, ProcedureID: a.ref.ID,
		Sequence: a.outcomes.Total(), Actor: a.actor, Submission: *sub,
		Outcome: r.outcome, Reason: r.reason, StateAfter: a.state, Evaluation: r.trial, RecordedAt: a.now,
	}
	a.remember(receipt)
	document, err := jsonv2.Marshal(receipt)
	digest := sha256.Sum256(document)
	n := &a.added
	n.sequences = append(n.sequences, int64(receipt.Sequence))
	n.improvements = append(n.improvements, receipt.qualifyingImprovement())
	n.caseKeys, n.evidenceKeys = append(n.caseKeys, a.caseKeys[i]), append(n.evidenceKeys, a.evidenceKeys[i])
	n.outcomes = append(n.outcomes, string(receipt.Outcome))
	n.documents, n.digests = append(n.documents, document), append(n.digests, digest[:])
	return receipt, err
}

// The two halves of the statement that stores an admission. A condition may go between them.
const (
	updateSQL = `
		WITH moved AS (
			UPDATE ledger_procedures
			SET (` + standingColumns + `) = ($9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24)
			WHERE number = $1`
	insertSQL = ` RETURNING xmin AS version
		), added AS (
			INSERT INTO ledger_receipts (procedure, ` + receiptColumns + `)
			SELECT $1, n.* FROM moved, unnest($2::bigint[], $3::float8[], $4::bytea[], $5::bytea[], $6::text[], $7::json[], $8::bytea[]) n)
		SELECT version FROM moved`
)

// queueStore leaves the version as it is if the statement's condition fails.
func (a *admission) queueStore(batch *pgx.Batch, sql string, more ...any) {
	n := &a.added
	receipts := []any{a.number, n.sequences, n.improvements, n.caseKeys, n.evidenceKeys, n.outcomes, n.documents, n.digests}
	batch.Queue(sql, slices.Concat(receipts, a.fields(), more)...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&a.version}, func() error { return nil })
		return err
	})
}

func (a *admission) commit(ctx context.Context) error {
	if a.state != Candidate && a.lowerBound == nil {
		if err := a.findBound(ctx); err != nil {
			return err
		}
	}
	var batch pgx.Batch
	a.queueStore(&batch, updateSQL+insertSQL)
	batch.Queue(`COMMIT`)
	return a.db.SendBatch(ctx, &batch).Close()
}

// findBound reads all the trials, which happens once in a procedure's life.
func (a *admission) findBound(ctx context.Context) error {
	rows, _ := a.db.Query(ctx, `
		SELECT improvement FROM ledger_receipts WHERE procedure = $1 AND improvement IS NOT NULL ORDER BY sequence`, a.number)
	improvements, err := pgx.CollectRows(rows, pgx.RowTo[float64])
	if err != nil {
		return err
	}
	for _, d := range a.added.improvements {
		if d != nil {
			improvements = append(improvements, *d)
		}
	}
	a.lowerBound = new(bettingBound(&a.policy, improvements))
	return nil
}

const caseConflict = "case_conflict"

func conflictAt(location, message string) error {
	return problem.Conflict(caseConflict, "%s", message).At(location)
}

func indexed(array string, i int) string { return fmt.Sprintf("%s[%d]", array, i) }
