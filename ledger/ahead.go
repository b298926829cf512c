package ledger

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
)

// snapshot is a procedure as this process last stored it. It is a guess, which Postgres checks.
type snapshot struct {
	account
	// version is the transaction that wrote the row.
	version uint32
	// readAt is Postgres's clock, and readAtHere this process's at the same moment.
	readAt, readAtHere time.Time
}

const (
	keptSnapshots   = 1024
	keptSourceBytes = 16 << 10
	// snapshotLife bounds how long this process's clock stands in for Postgres's.
	snapshotLife = 10 * time.Second
)

func (s *Service) keep(ref ProcedureRef, kept snapshot) {
	size := 0
	for _, source := range kept.sourceRefs {
		size += len(source)
	}
	if size <= keptSourceBytes {
		s.snapshots.Add(ref, kept)
	}
}

// Any receipt changes the row's version. So if that is the one guessed, the statement sees them all.
const aheadSQL = updateSQL + ` AND xmin = $25
	AND NOT EXISTS (SELECT FROM ledger_receipts WHERE case_key = ($4::bytea[])[1])
	AND NOT EXISTS (SELECT FROM ledger_receipts WHERE evidence_key = ($5::bytea[])[1] AND outcome = 'accepted')` + insertSQL

// admitAhead admits the usual submission in one round trip instead of two: a single new
// case that counts and decides nothing, for a procedure that nobody else has moved since
// its snapshot. Of anything else it stores nothing and returns nil.
func (s *Service) admitAhead(ctx context.Context, ref ProcedureRef, actor authz.Actor, submissions []Submission) ([]AdmissionReceipt, error) {
	kept, ok := s.snapshots.Peek(ref)
	age := time.Since(kept.readAtHere)
	// Only one of several racing callers could guess right, so the first takes the snapshot away.
	if !ok || len(submissions) != 1 || age > snapshotLife || actor.SubjectID != kept.policy.EvaluatorID || !s.snapshots.Remove(ref) {
		return nil, nil
	}
	a := newAdmission(s.db, ref, actor, submissions)
	a.snapshot, a.now = kept, kept.readAt.Add(age).Truncate(time.Microsecond)
	receipt, err := a.take(0, &submissions[0])
	if err != nil || receipt.Outcome != Accepted || a.state != kept.state {
		return nil, err
	}
	var batch pgx.Batch
	batch.Queue(`SELECT ` + settings)
	a.queueStore(&batch, aheadSQL, kept.version)
	if err := s.db.SendBatch(ctx, &batch).Close(); err != nil || a.version == kept.version {
		return nil, err
	}
	s.snapshots.Add(ref, a.snapshot)
	return []AdmissionReceipt{*receipt}, nil
}
