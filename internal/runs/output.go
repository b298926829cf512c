package runs

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// A run's output is its chunks, its resets and its usage. What a step makes is stored for every try. What the handler makes
// outside any step it makes again on each pass, so a lease says how many of those are stored, and the worker passes over them.

// output is the records of one call, on their way to Postgres.
type output struct {
	held
	records []protocol.JournalRecord
	// after is the last entry of the journal that the worker has.
	after int64
}

// outputPace holds the commits for all runs' chunks to a hundred a second.
const outputPace = 10 * time.Millisecond

// saveOutput stores the records. Its page says that there is more if the journal has entries that the worker lacks.
func (s *Service) saveOutput(ctx context.Context, out output) (protocol.JournalPage, error) {
	if shared, err := s.outputs.Do(ctx, out); err == nil && shared != nil {
		return *shared, nil
	}
	// The run was busy, or the transaction failed, perhaps for another run's sake.
	alone, err := s.saveOutputs(ctx, []output{out}, "")
	switch {
	case err != nil:
		return protocol.JournalPage{}, err
	case alone[0] == nil:
		return protocol.JournalPage{}, leaseLost()
	}
	return *alone[0], nil
}

// saveOutputsTogether waits for no run's lock, so one busy run neither holds up the others nor deadlocks with them.
func (s *Service) saveOutputsTogether(ctx context.Context, outputs []output) ([]*protocol.JournalPage, error) {
	return s.saveOutputs(ctx, outputs, "SKIP LOCKED")
}

// saveOutputs returns a page for each output that it stored, and nil for the rest.
func (s *Service) saveOutputs(ctx context.Context, outputs []output, locked string) ([]*protocol.JournalPage, error) {
	pages := make([]*protocol.JournalPage, len(outputs))
	var grown []string
	err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		writers, err := lockOutputs(ctx, tx, outputs, locked)
		if err != nil {
			return err
		}
		var batch pgx.Batch
		var spent spending
		seen := map[string]bool{}
		for _, w := range writers {
			out, before := outputs[w.N-1], w.StreamSeq
			if seen[out.runID] {
				continue // A repeat of a call that is still under way. It is tried alone.
			}
			if seen[out.runID] = true; !w.Journaled {
				return problem.Invalid("records", "may be of kind chunk, reset or usage only in a lease that was acquired with journal: true")
			}
			if w.add(out, &spent); w.StreamBytes > int64(s.limits.StreamBytes) {
				return problem.TooLarge("the run's streams", int(w.StreamBytes), s.limits.StreamBytes)
			}
			if w.queueWrites(&batch, out); w.StreamSeq > before {
				grown = append(grown, chunksOf+out.runID)
			}
			pages[w.N-1] = &protocol.JournalPage{More: out.after < w.JournalSeq, DueInSeconds: dueIn(w.Waits, w.Now), CancelRequested: w.Stopping}
		}
		spent.queueWrites(&batch)
		return tx.SendBatch(ctx, &batch).Close()
	})
	if err == nil {
		s.watchers.announce(grown)
	}
	return pages, err
}

func lockOutputs(ctx context.Context, tx pgx.Tx, outputs []output, locked string) (writers []*writer, err error) {
	ids, hashes := make([]string, len(outputs)), make([][]byte, len(outputs))
	for i, out := range outputs {
		ids[i], hashes[i] = out.runID, out.hash
	}
	var batch pgx.Batch
	batch.Queue(`SELECT ` + postgres.PlanByIndex)
	batch.Queue(fmt.Sprintf(lockOutputsSQL, locked), ids, hashes).Query(func(rows pgx.Rows) (err error) {
		writers, err = pgx.CollectRows(rows, pgx.RowToAddrOfStructByName[writer])
		return err
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return writers, err
}

// writer is a leased run while its output is stored. The migrations describe the columns.
type writer struct {
	// N is its output's place among those of the transaction, from 1.
	N                   int
	Now                 time.Time
	RootID              string
	Journaled, Stopping bool
	JournalSeq          int64
	Waits               []protocol.Wait

	StreamSeq, StreamBytes, Number int64
	Written                        int
	UnsureWrites                   []int64

	rows []chunkRow
	// steps holds, for each step with an event here, whether its last one is a chunk.
	steps   map[string]bool
	digests []int64
}

// chunkRow holds events as JSON with commas between, so that rows join into an array unparsed.
type chunkRow struct {
	seq    int64
	events []byte
}

// add takes in the records that have not been stored before.
func (w *writer) add(out output, spent *spending) {
	w.steps = map[string]bool{}
	for _, r := range out.records {
		if r.Number <= w.Number {
			continue
		}
		if w.Number = r.Number; r.Key == "" && !w.count(r) {
			continue
		}
		switch event := (storedEvent{Step: nilIfEmpty(r.Key)}); r.Kind {
		case protocol.RecordUsage:
			spent.add(out.runID, w.RootID, r.Key, r.Usage)
		case protocol.RecordReset:
			w.emit(event)
			w.steps[r.Key] = false
		default:
			event.Stream, event.Data = cmp.Or(r.Stream, protocol.DefaultStream), orNull(r.Value)
			if w.emit(event); r.Key != "" {
				w.steps[r.Key] = true
			}
		}
	}
}

// count notes a record from outside any step, and reports whether it is new.
func (w *writer) count(r protocol.JournalRecord) bool {
	digest := int64(binary.BigEndian.Uint64(op.Hash([]any{r.Kind, r.Stream, orNull(r.Value), r.Usage})))
	w.Written, w.StreamBytes, w.digests = w.Written+1, w.StreamBytes+8, append(w.digests, digest)
	i := slices.Index(w.UnsureWrites, digest)
	if i >= 0 {
		w.UnsureWrites = slices.Delete(w.UnsureWrites, i, i+1)
	}
	return i < 0
}

func (w *writer) emit(e storedEvent) {
	text := mustJSON(e)
	w.StreamSeq, w.StreamBytes = w.StreamSeq+1, w.StreamBytes+int64(len(text))
	if n := len(w.rows) - 1; n >= 0 && len(w.rows[n].events)+len(text) < streamPageBytes/2 {
		w.rows[n] = chunkRow{w.StreamSeq, append(append(w.rows[n].events, ','), text...)}
	} else {
		w.rows = append(w.rows, chunkRow{w.StreamSeq, text})
	}
}

func (w *writer) queueWrites(batch *pgx.Batch, out output) {
	batch.Queue(`
		UPDATE runs SET stream_seq = $2, stream_bytes = $3, output_lease = $4, output_number = $5, written = $6, unsure_writes = $7 WHERE id = $1`,
		out.runID, w.StreamSeq, w.StreamBytes, out.hash, w.Number, w.Written, w.UnsureWrites)
	for _, row := range w.rows {
		batch.Queue(`INSERT INTO run_chunks (run_id, seq, size, events) VALUES ($1, $2, $3, $4)`, out.runID, row.seq, len(row.events), string(row.events))
	}
	for key, streaming := range w.steps {
		if streaming {
			batch.Queue(`INSERT INTO run_streaming_steps VALUES ($1, $2) ON CONFLICT DO NOTHING`, out.runID, key)
		} else {
			batch.Queue(`DELETE FROM run_streaming_steps WHERE run_id = $1 AND key = $2`, out.runID, key)
		}
	}
	if len(w.digests) > 0 {
		batch.Queue(`INSERT INTO run_writes (run_id, place, journal_seq, digests) VALUES ($1, $2, $3, $4)`, out.runID, w.Written, w.JournalSeq, w.digests)
	}
}

// doubtWritesFrom is for a retry that may take another path from the entry seq on. What the handler wrote outside
// any step since then is no longer passed over by its number, and is left out only if the retry writes the same again.
func (t *txn) doubtWritesFrom(r *state, seq int64) {
	t.writes.Queue(`
		WITH doubted AS (DELETE FROM run_writes WHERE run_id = $1 AND journal_seq >= $2 RETURNING digests)
		UPDATE runs SET written = written - cardinality(each), unsure_writes = unsure_writes || each
		FROM (SELECT ARRAY(SELECT unnest(digests) FROM doubted) AS each) d WHERE id = $1`, r.ID, seq)
}

// listStreamed gives a new lease the steps whose chunks a new try makes void.
func (t *txn) listStreamed(r *state, head *protocol.JournalHead) {
	t.writes.Queue(`
		DELETE FROM run_streaming_steps s WHERE run_id = $1 AND EXISTS (SELECT FROM run_checkpoints WHERE run_id = $1 AND key = s.key AND kind = 'value')`, r.ID)
	t.writes.Queue(`SELECT array_agg(key) FROM run_streaming_steps WHERE run_id = $1`, r.ID).QueryRow(func(row pgx.Row) error { return row.Scan(&head.Streamed) })
}

func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
