package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Withdrawn is the reason of a decision that a person took.
const Withdrawn = "withdrawn"

type suspendRequest struct {
	op.Namespaced
	ID     string `json:"id" is:"nonblank" maxBytes:"512"`
	Reason string `json:"reason" is:"nonblank" maxBytes:"2048" doc:"Kept as the decision's note."`
}

// withdrawal is a person's decision, and how many receipts came before it.
type withdrawal struct {
	Receipts int
	Decision ProcedureDecision
}

func (s *standing) withdraw(d ProcedureDecision) {
	s.state, s.decisions = Suspended, append(slices.Clip(s.decisions), d)
}

func (s *Service) suspend(ctx context.Context, c *op.Call, in suspendRequest) (p Procedure, err error) {
	if err := s.RequireUpgraded(ctx); err != nil {
		return p, err
	}
	ref := refIn(c, in.ID)
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		var row procedureRow
		var now time.Time
		if err := row.scan(tx.QueryRow(ctx, lockSQL, ref.Tenant, ref.Namespace, ref.ID), &now, nil, nil, nil, nil); err != nil {
			return ref.explain(err)
		}
		switch row.state {
		case Suspended:
		case Active:
			d := ProcedureDecision{From: Active, To: Suspended, Reason: Withdrawn, RecordedAt: now, Actor: c.Actor(), Note: in.Reason}
			row.withdraw(d)
			_, err = tx.Exec(ctx, `
				WITH kept AS (INSERT INTO ledger_withdrawals (procedure, receipts, decision) VALUES ($1, $2, $3))
				UPDATE ledger_procedures SET state = $4, decisions = $5 WHERE number = $1`, row.number, row.outcomes.Total(), d, row.state, row.decisions)
		default:
			return problem.Conflict("not_active", "procedure %q is %s, and only an Active one is served", in.ID, row.state)
		}
		if err == nil {
			p, err = readProcedure(ctx, tx, ref)
		}
		return err
	})
	return p, err
}

// readWithdrawal returns nil if the procedure has none.
func readWithdrawal(ctx context.Context, tx pgx.Tx, procedure int64) (*withdrawal, error) {
	rows, _ := tx.Query(ctx, `SELECT receipts, decision FROM ledger_withdrawals WHERE procedure = $1`, procedure)
	w, err := pgx.CollectOneRow(rows, pgx.RowToAddrOfStructByPos[withdrawal])
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return w, err
}
