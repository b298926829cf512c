package runs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

const journalPageBytes = 4 << 20

// ReadJournal returns the entries that are new to a worker, and may wait for one.
// While a worker holds a run, it is this call that ends the run's timers and collects its children.
func (s *Service) ReadJournal(ctx context.Context, in protocol.ReadJournal) (page protocol.JournalPage, err error) {
	l := parse(in.Ref)
	if in.WaitSeconds == 0 {
		page, _, err = s.page(ctx, l, in.After)
		return page, err
	}
	waited := false
	var waits []protocol.Wait
	pause := func() time.Duration {
		longest := untilChanged
		// A child's end does not change its parent's row, so only this covers a notification that was lost.
		if slices.ContainsFunc(waits, hasChildren) {
			longest = time.Second
		}
		if waited = true; page.DueInSeconds != nil {
			return min(protocol.Seconds(*page.DueInSeconds), longest)
		}
		return longest
	}
	err = s.watchers.await(ctx, l.runID, pause, time.After(protocol.Seconds(in.WaitSeconds)), func() (bool, error) {
		if page, waits, err = s.page(ctx, l, in.After); err != nil || len(page.Entries) > 0 || page.CancelRequested {
			return true, err
		}
		if due := page.DueInSeconds != nil && *page.DueInSeconds == 0; !due && !slices.ContainsFunc(waits, hasChildren) {
			return false, nil
		}
		if moved, err := s.settleHeld(ctx, l); err != nil || !moved {
			return false, err
		}
		page, _, err = s.page(ctx, l, in.After)
		return true, err
	})
	// A lease that ends while its poll is open is the usual way for a poll to end.
	if errors.Is(err, errDraining) || (waited && problem.Is(err, protocol.Lost)) {
		return protocol.JournalPage{}, nil
	}
	return page, err
}

// settleHeld ends the waits of a leased run that are over, and reports whether the journal grew.
func (s *Service) settleHeld(ctx context.Context, l held) (bool, error) {
	return transact(ctx, s, nil, func(t *txn) (bool, error) {
		r, err := t.lockHeld(ctx, l)
		if err != nil {
			return false, err
		}
		// Children that have ended left these, and settle is about to see them all.
		if _, err := t.tx.Exec(ctx, `DELETE FROM run_commands WHERE run_id = $1 AND kind = 'child_ended'`, r.ID); err != nil {
			return false, err
		}
		err = t.settle(ctx, r)
		return len(r.journal) > 0, err
	})
}

// page reads the entries after a seq, and the run's open waits.
func (s *Service) page(ctx context.Context, l held, after int64) (page protocol.JournalPage, waits []protocol.Wait, err error) {
	var batch pgx.Batch
	batch.Queue(readJournalSQL, l.runID, after, journalPageBytes).Query(func(rows pgx.Rows) (err error) {
		page.Entries, err = pgx.CollectRows(rows, scanEntry)
		return err
	})
	// A lease that still holds after the read held during it.
	batch.Queue(`
		SELECT clock_timestamp(), journal_seq, waits, cancel_requested AND ending IS NULL FROM runs WHERE id = $1 AND lease_holds(runs, $2)`,
		l.runID, l.hash,
	).QueryRow(func(row pgx.Row) error {
		var now time.Time
		var last int64
		err := row.Scan(&now, &last, &waits, &page.CancelRequested)
		if n := len(page.Entries); n > 0 {
			after = page.Entries[n-1].Seq
		}
		page.More, page.DueInSeconds = after < last, dueIn(waits, now)
		return err
	})
	if err = s.db.SendBatch(ctx, &batch).Close(); errors.Is(err, pgx.ErrNoRows) {
		err = leaseLost()
	}
	return page, waits, err
}

func scanEntry(row pgx.CollectableRow) (e protocol.JournalEntry, err error) {
	var d *detail
	err = row.Scan(&e.Seq, &e.Key, &e.Kind, &e.Own, &e.Settled, (*[]byte)(&e.Value), &d, (*zeronull.Text)(&e.AnsweredBy))
	if d != nil {
		e.Error, e.Hint, e.Tries, e.Seconds, e.Inside, e.Place = d.Error, d.Hint, d.Tries, d.Seconds, d.Inside, d.Place
	}
	if e.Kind != protocol.EntryValue && e.Kind != protocol.EntryPart {
		e.Value = nil
	}
	return e, err
}

func dueIn(waits []protocol.Wait, now time.Time) *float64 {
	if until := firstUntil(waits); until != nil {
		return new(max(until.Sub(now).Seconds(), 0))
	}
	return nil
}

// Park ends a lease until any one of the run's open waits is over.
func (s *Service) Park(ctx context.Context, in protocol.Park) (Ending, error) {
	return s.endLease(ctx, in.Ref, []any{"park", in}, func(t *txn, r *state) error {
		var unseen bool
		if r.JournalSeq > in.After {
			err := t.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM run_checkpoints WHERE run_id = $1 AND seq > $2 AND kind <> 'part')`, r.ID, in.After).Scan(&unseen)
			if err != nil {
				return err
			}
		}
		switch {
		case r.stopping():
			r.release()
		case unseen:
			r.suspend()
			r.resume()
		case len(r.Waits) == 0:
			return problem.Invalid("after", "is the journal's last entry and no wait is open, so nothing would resume the run")
		default:
			r.suspend()
		}
		return nil
	})
}
