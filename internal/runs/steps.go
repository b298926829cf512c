package runs

import (
	"context"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

type stepsInput struct {
	Ref
	op.Paging
	Start int `json:"start,omitzero" minimum:"-1000000000" maximum:"1000000000" doc:"The place of the first row. A negative one counts from the end. A cursor comes before it."`
}

const shownResultBytes = 4 << 10

func (s *Service) listSteps(ctx context.Context, _ *op.Call, in stepsInput) (page op.Page[RunStep], err error) {
	all, err := s.readTimeline(ctx, in.RunID)
	if err != nil {
		return page, err
	}
	after := in.Start - 1
	if in.Start < 0 {
		after = len(all) + in.Start
	}
	if err := in.After(&after); err != nil {
		return page, err
	}
	all = all[min(max(after, 0), len(all)):]
	steps := make([]RunStep, min(len(all), in.Fetch()))
	for i := range steps {
		steps[i] = *all[i]
	}
	var batch pgx.Batch
	queueResults(&batch, in.RunID, steps)
	queueErrors(&batch, in.RunID, steps)
	if err := s.db.SendBatch(ctx, &batch).Close(); err != nil {
		return page, err
	}
	return op.PageOf(in.Paging, steps, func(s RunStep) int { return s.Place })
}

// readTimeline reads the whole history, without its errors, which may be large.
func (s *Service) readTimeline(ctx context.Context, id string) ([]*RunStep, error) {
	l := timeline{byKey: map[string]*RunStep{}}
	var batch pgx.Batch
	batch.Queue(`
		SELECT seq, at, CASE WHEN octet_length(entry::text) < 1000 THEN entry::text ELSE (entry::jsonb - 'error' - 'progress')::text END
		FROM run_history WHERE run_id = $1 ORDER BY seq`, id,
	).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			var e HistoryEntry
			var text []byte
			if err := rows.Scan(&e.Seq, &e.At, &text); err != nil {
				return err
			}
			if err := jsonv2.Unmarshal(text, &e); err != nil {
				return err
			}
			l.add(e)
		}
		return rows.Err()
	})
	batch.Queue(`SELECT coalesce((SELECT waits FROM runs WHERE id = $1), '[]')`, id).QueryRow(func(row pgx.Row) error {
		var waits []protocol.Wait
		err := row.Scan(&waits)
		l.addOpen(waits)
		return err
	})
	err := s.db.SendBatch(ctx, &batch).Close()
	return l.rows, err
}

func queueResults(batch *pgx.Batch, runID string, steps []RunStep) {
	var keys []string
	var of []*RunStep
	for i := range steps {
		if steps[i].Kind != "attempt" {
			keys, of = append(keys, steps[i].Key), append(of, &steps[i])
		}
	}
	batch.Queue(`
		SELECT coalesce(kind, ''), CASE WHEN size <= $3 THEN value END, coalesce(size, 0), CASE kind WHEN 'failure' THEN detail END,
			(SELECT jsonb_object_agg(name, amount) FROM run_usage WHERE run_id = $1 AND step = asked.key)
		FROM unnest($2::text[]) WITH ORDINALITY asked(key, n)
		LEFT JOIN LATERAL (SELECT * FROM run_checkpoints WHERE run_id = $1 AND key = asked.key LIMIT 1) c ON true ORDER BY n`,
		runID, keys, shownResultBytes,
	).Query(func(rows pgx.Rows) error {
		for i := 0; rows.Next(); i++ {
			var kind string
			var failure *detail
			s := of[i]
			if err := rows.Scan(&kind, (*[]byte)(&s.Result), &s.ResultBytes, &failure, &s.Usage); err != nil {
				return err
			}
			if kind != protocol.EntryValue {
				s.Result, s.ResultBytes = nil, 0
			}
			if s.Carried && failure != nil {
				s.Status, s.Error = Failed, failure.Error
			} else if s.Carried && kind == protocol.EntryClosed {
				s.Status = "closed"
			}
		}
		return rows.Err()
	})
}

func queueErrors(batch *pgx.Batch, runID string, steps []RunStep) {
	whole, brief := map[int64]*RunStep{}, map[int64]*StepTry{}
	var seqs []int64
	for i := range steps {
		s := &steps[i]
		if s.errorSeq > 0 {
			whole[s.errorSeq], seqs = s, append(seqs, s.errorSeq)
		}
		for j, try := range s.Tries {
			if try.errorSeq > 0 {
				brief[try.errorSeq], seqs = &s.Tries[j], append(seqs, try.errorSeq)
			}
		}
	}
	batch.Queue(`SELECT seq, entry->'error' FROM run_history WHERE run_id = $1 AND seq = ANY($2)`, runID, seqs).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			var seq int64
			var failure protocol.RunError
			if err := rows.Scan(&seq, &failure); err != nil {
				return err
			}
			if s := whole[seq]; s != nil {
				s.Error = &failure
			}
			if try := brief[seq]; try != nil {
				try.Error = problem.Clean(failure.Headline(), 256)
			}
		}
		return rows.Err()
	})
}
