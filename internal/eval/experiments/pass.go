package experiments

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/eval/report"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/ledger"
	tenure "github.com/tenure/tenure/sdk/go"
)

// Job is the handler of an experiment's run.
func (s *Service) Job() tenure.Handler {
	return tenure.Handler(executor.NewHandler(jobName, protocol.Registration{}, func(pass *executor.Pass) (json.RawMessage, error) {
		origin := runs.OriginOf(pass.Context())
		e := &experiment{Service: s, pass: pass, id: pass.Lease.RunID, starter: origin.Actor}
		if err := jsonv2.Unmarshal(pass.Lease.Input, &e.plan); err != nil {
			return nil, err
		}
		e.ref = ledger.ProcedureRef{Tenant: origin.Tenant, Namespace: origin.Namespace, ID: e.ProcedureID}
		if err := e.advance(pass.Context()); err != nil {
			// A case that someone else submits at the same moment is a conflict, and is skipped at the next attempt.
			if p := problem.As(err); p != nil && !p.Retryable && p.Status != http.StatusConflict {
				err = tenure.Permanent(p.Code, err)
			}
			return nil, err
		}
		return jsonv2.Marshal(Result{e.subject.Procedure, e.done, e.CasesPlanned - e.done, e.CasesSkipped})
	}))
}

// experiment is one pass over an experiment's run.
type experiment struct {
	*Service
	plan
	pass    *executor.Pass
	id      string
	ref     ledger.ProcedureRef
	starter authz.Actor

	done    int
	subject report.Subject
}

// slot is a case in the window.
type slot struct {
	place    int
	caseID   string
	workKey  []byte
	recorded bool
	arms     [2]arm
}

// arm is the child that runs one side of a case. It has no runID if one must be started.
type arm struct {
	runID string
	ended bool
	// inherited marks a child of an earlier experiment.
	inherited bool
}

func (s slot) unready() bool { return s.recorded || !s.arms[0].ended || !s.arms[1].ended }

// advance admits what has finished and refills the window. It returns nil when
// the ledger has decided or the cases have run out, and otherwise ends in a wait.
func (e *experiment) advance(ctx context.Context) error {
	for {
		window, err := e.window(ctx)
		if err != nil {
			return err
		}
		if e.subject.Procedure, e.subject.Policy, err = e.ref.Read(ctx, e.DB); err != nil {
			return err
		}
		e.pass.Progress(float64(e.done)/float64(max(e.CasesPlanned, 1)), e.subject.Progress(e.Phase))
		if len(window) == 0 || e.subject.State != e.Phase.Needs() {
			return nil // Ending the run cancels the children in flight.
		}
		if err := e.RequireValidKey(ctx, e.DB, e.starter); err != nil {
			return fmt.Errorf("the experiment's starter no longer stands behind it: %w", err)
		}
		held, err := e.holdFailures(ctx, window)
		if err != nil {
			return err
		}
		inFlight := e.Concurrency
		if e.Phase == ledger.Qualification {
			inFlight = min(inFlight, e.subject.Policy.QualificationTrials-e.subject.QualificationCount)
		}
		window = window[:min(len(window), held+inFlight)]
		if window[held].unready() {
			if err := e.fill(ctx, window); err != nil {
				return err
			}
			return e.await(window[held])
		}
		if err := e.admit(ctx, leading(window, slot.unready)); err != nil {
			return err
		}
	}
}

// leading returns the slots that precede the first one for which stop is true.
func leading(window []slot, stop func(slot) bool) []slot {
	if i := slices.IndexFunc(window, stop); i >= 0 {
		return window[:i]
	}
	return window
}

// window returns the next cases, starting at the first that has no receipt. The receipts are the experiment's only
// record of progress, so a crash just after an admission loses nothing and repeats nothing.
func (e *experiment) window(ctx context.Context) ([]slot, error) {
	if err := e.DB.QueryRow(ctx, `SELECT done FROM experiments WHERE run_id = $1`, e.id).Scan(&e.done); err != nil {
		return nil, err
	}
	for {
		window, err := e.readSlots(ctx)
		passed := len(leading(window, func(s slot) bool { return !s.recorded }))
		if err != nil || passed == 0 {
			return window, err
		}
		e.done += passed
		if _, err := e.DB.Exec(ctx, `UPDATE experiments SET done = greatest(done, $2) WHERE run_id = $1`, e.id, e.done); err != nil {
			return nil, err
		}
	}
}

// armSQL finds the child of one arm. One that was cancelled only because its
// experiment ended says nothing of its case, so it is left out and run again.
const armSQL = `(
	SELECT r.id, r.ended_at IS NOT NULL AS ended, r.parent_id IS DISTINCT FROM c.run_id AS inherited
	FROM experiment_arms a JOIN runs r ON r.id = a.run_id
	WHERE a.work_key = c.work_key AND a.arm = '%s' AND (r.status <> 'cancelled'
		OR r.ended_at < (SELECT coalesce(ended_at, 'infinity') FROM runs WHERE id = r.parent_id)) LIMIT 1)`

var slotsSQL = fmt.Sprintf(`
	SELECT place, case_id, work_key,
		coalesce(b.id, ''), b.ended IS TRUE, b.inherited IS TRUE, coalesce(k.id, ''), k.ended IS TRUE, k.inherited IS TRUE
	FROM experiment_cases c LEFT JOIN LATERAL `+armSQL+` b ON true LEFT JOIN LATERAL `+armSQL+` k ON true
	WHERE run_id = $1 AND place > $2 AND place <= $2 + $3::integer ORDER BY place`, baseline, candidate)

func (e *experiment) readSlots(ctx context.Context) ([]slot, error) {
	var ids []string
	rows, _ := e.DB.Query(ctx, slotsSQL, e.id, e.done, e.windowSize())
	window, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (s slot, err error) {
		b, c := &s.arms[0], &s.arms[1]
		err = row.Scan(&s.place, &s.caseID, &s.workKey, &b.runID, &b.ended, &b.inherited, &c.runID, &c.ended, &c.inherited)
		ids = append(ids, s.caseID)
		return s, err
	})
	if err != nil {
		return nil, err
	}
	recorded, err := e.ref.Recorded(ctx, e.DB, ids)
	for i := range recorded {
		window[i].recorded = recorded[i]
	}
	return window, err
}

// fill starts the children that the window lacks, in one transaction.
func (e *experiment) fill(ctx context.Context, window []slot) error {
	children := runs.Children{Handler: e.Handler, HandlerVersion: e.HandlerVersion, TimeoutSeconds: e.ChildTimeoutSeconds, Operation: operation}
	var workKeys [][]byte
	var names []string
	var started []*arm
	for i := range window {
		s := &window[i]
		c := ExperimentCase{ID: s.caseID}
		for j, name := range armNames {
			if s.recorded || s.arms[j].runID != "" {
				continue
			}
			if c.Input == nil {
				err := e.DB.QueryRow(ctx, `SELECT input FROM experiment_cases WHERE run_id = $1 AND place = $2`, e.id, s.place).Scan((*[]byte)(&c.Input))
				if err != nil {
					return err
				}
			}
			input, err := childInput(&e.subject.Procedure, c, name)
			if err != nil {
				return err
			}
			children.Inputs, workKeys, names, started = append(children.Inputs, input), append(workKeys, s.workKey), append(names, name), append(started, &s.arms[j])
		}
	}
	if started == nil {
		return nil
	}
	children.Started = func(tx pgx.Tx, ids []string) error {
		for i, id := range ids {
			started[i].runID = id
		}
		_, err := tx.Exec(ctx, `
			INSERT INTO experiment_arms (work_key, arm, run_id) SELECT * FROM unnest($1::bytea[], $2::text[], $3::text[])
			ON CONFLICT (work_key, arm) DO UPDATE SET run_id = excluded.run_id`, workKeys, names, ids)
		return err
	}
	return e.Runs.StartChildren(ctx, protocol.Ref{Token: e.pass.Lease.Token}, children)
}

// await gives up the worker until both arms of the case have ended.
func (e *experiment) await(next slot) error {
	var waits []protocol.Wait
	for _, a := range next.arms {
		if a.ended {
			continue
		}
		w := runs.Watch(e.Handler, a.runID)
		if a.inherited {
			// A child of an earlier experiment has been asked to cancel but may still finish. Its end wakes only its own parent, so poll.
			w.Until = new(time.Now().Add(time.Second))
		}
		waits = append(waits, w)
	}
	_, err := e.pass.Wait(executor.Scope{Context: e.pass.Context()}, waits...)
	return err
}

func (e *experiment) admit(ctx context.Context, ready []slot) (err error) {
	submissions := make([]ledger.Submission, len(ready))
	for i, s := range ready {
		if submissions[i], err = e.submission(ctx, s); err != nil {
			return err
		}
	}
	_, err = e.Ledger.Admit(ctx, e.ref, e.starter, submissions, true)
	return err
}
