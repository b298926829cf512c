package ledger

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
)

// snapshot is a procedure as this process last stored it. It may be stale, so the UPDATE checks its version.
type snapshot struct {
	procedureRow
	// version is the row's xmin: the id of the transaction that wrote it.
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

func (s *Service) cacheSnapshot(ref ProcedureRef, kept snapshot) {
	size := 0
	for _, source := range kept.sourceRefs {
		size += len(source)
	}
	if size <= keptSourceBytes {
		s.snapshots.Add(ref, kept)
	}
}

// Every new receipt changes the procedure's xmin. So if xmin still matches, the NOT EXISTS checks see all its receipts.
const optimisticSQL = updateSQL + ` AND xmin = $25
	AND NOT EXISTS (SELECT FROM ledger_receipts WHERE case_key = ($4::bytea[])[1])
	AND NOT EXISTS (SELECT FROM ledger_receipts WHERE evidence_key = ($5::bytea[])[1] AND outcome = 'accepted')` + insertSQL

// admitOptimistically is the fast path, with one round trip instead of two. It handles a single new case that is accepted and causes
// no decision, for a procedure that has not changed since its snapshot. In any other case it stores nothing and returns nil.
func (s *Service) admitOptimistically(ctx context.Context, ref ProcedureRef, actor authz.Actor, submissions []Submission) ([]AdmissionReceipt, error) {
	kept, ok := s.snapshots.Peek(ref)
	age := time.Since(kept.readAtHere)
	// Only one of several concurrent callers could succeed, so the first removes the snapshot and the others take the slow path.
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
	batch.Queue(`SELECT ` + transactionSettings)
	a.queueStore(&batch, optimisticSQL, kept.version)
	if err := s.db.SendBatch(ctx, &batch).Close(); err != nil || a.version == kept.version {
		return nil, err
	}
	s.snapshots.Add(ref, a.snapshot)
	return []AdmissionReceipt{*receipt}, nil
}
