package runs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// RunStep is one row of a run's timeline.
type RunStep struct {
	Place     int        `json:"place" doc:"Counts from 1."`
	Kind      string     `json:"kind" doc:"attempt, step, sleep, throttle, event, question, child, children, or wait for one whose kind was not recorded. A later release may add more."`
	Key       string     `json:"key" doc:"Of an attempt, \"attempt N\"."`
	Status    string     `json:"status" enum:"running,waiting,succeeded,failed,cancelled,timed_out,declined,closed" doc:"A step is waiting between two tries. What the handler or the run's end gave up is closed."`
	StartedAt time.Time  `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
	Carried   bool       `json:"carried,omitzero" doc:"Whether a retry took it over from the old run."`

	Name       string `json:"name,omitzero" doc:"The worker of an attempt, or the handler, the event or the throttle that a wait is for."`
	ChildID    string `json:"child_id,omitzero"`
	Children   int    `json:"children,omitzero" doc:"How many of a fan-out's children have ended."`
	AnsweredBy string `json:"answered_by,omitzero"`

	TryCount int       `json:"try_count,omitzero" doc:"Of a step, in all attempts."`
	Tries    []StepTry `json:"tries,omitzero" doc:"The last 10."`

	Result      json.RawMessage    `json:"result,omitzero" doc:"Left out if it is over 4 KiB. The run's checkpoints have it."`
	ResultBytes int                `json:"result_bytes,omitzero"`
	Error       *protocol.RunError `json:"error,omitzero" doc:"Of a failed attempt, or of a step's last failed try."`
	Usage       map[string]float64 `json:"usage,omitzero"`

	// errorSeq is the history's entry that holds the error.
	errorSeq int64
}

// StepTry is one call of a step's function.
type StepTry struct {
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
	Error     string    `json:"error,omitzero" doc:"The start of its message, if it failed."`

	errorSeq int64
}

const shownTries = 10

// timeline folds a run's history into rows.
type timeline struct {
	rows    []*RunStep
	byKey   map[string]*RunStep
	attempt *RunStep
}

func (l *timeline) newRow(kind, key string, at time.Time) *RunStep {
	l.rows = append(l.rows, &RunStep{Place: len(l.rows) + 1, Kind: kind, Key: key, Status: Waiting, StartedAt: at})
	return l.rows[len(l.rows)-1]
}

func (l *timeline) row(key string, at time.Time) *RunStep {
	if l.byKey[key] == nil {
		l.byKey[key] = l.newRow("wait", key, at)
	}
	return l.byKey[key]
}

func (s *RunStep) end(status string, at time.Time) { s.Status, s.EndedAt = status, &at }

func (l *timeline) add(e HistoryEntry) {
	l.addToAttempt(e)
	switch e.Type {
	case "step", "step_failed":
		l.addTry(e)
	case "wait_opened":
		s := l.row(e.Key, e.At)
		s.Kind, s.Name, s.ChildID, s.Status, s.EndedAt = cmp.Or(e.Kind, "wait"), e.Name, e.ChildID, Waiting, nil
	case "carried":
		s := l.row(e.Key, e.At)
		s.Kind, s.Name, s.ChildID, s.Carried = cmp.Or(e.Kind, "wait"), e.Name, e.ChildID, true
		s.end(Succeeded, e.At)
	case "suspended": // Without the journal, this is what opens a wait.
		for _, key := range e.Keys {
			l.row(key, e.At)
		}
	case "answer":
		s := l.row(e.Key, e.At)
		if s.Kind, s.AnsweredBy = "question", e.Actor.SubjectID; e.Action == "decline" {
			s.end("declined", e.At)
		}
	case "child_ended":
		l.row(e.Key, e.At).Children++
	case "wait_ended": // That of a step ends only its pause.
		if s := l.row(e.Key, e.At); s.Kind != "step" && s.EndedAt == nil {
			s.end(cmp.Or(e.Outcome, Succeeded), e.At)
		}
	case "closed":
		if l.byKey[e.Key] == nil {
			l.row(e.Key, e.At).Kind = "step"
		}
		l.byKey[e.Key].end("closed", e.At)
	case "undo_started", "ended":
		for _, s := range l.rows {
			if s.EndedAt == nil {
				s.end("closed", e.At)
			}
		}
	}
}

func (l *timeline) addToAttempt(e HistoryEntry) {
	switch a := l.attempt; {
	case e.Type == "attempt_started":
		l.attempt = l.newRow("attempt", fmt.Sprint("attempt ", e.Attempt), e.At)
		l.attempt.Status, l.attempt.Name = Running, e.Worker
	case a == nil:
	case e.Type == "attempt_failed":
		a.end(Failed, e.At)
		a.errorSeq, l.attempt = e.Seq, nil
	case e.Type == "suspended" || e.Status == Succeeded:
		a.end(Succeeded, e.At)
		l.attempt = nil
	case e.Status != "":
		a.end("closed", e.At)
		l.attempt = nil
	}
}

func (l *timeline) addTry(e HistoryEntry) {
	try := StepTry{StartedAt: e.At.Add(-protocol.Seconds(e.Seconds)).Truncate(time.Microsecond), EndedAt: e.At}
	s := l.row(e.Key, try.StartedAt)
	if s.end(Succeeded, e.At); e.Type == "step_failed" {
		s.Status, s.errorSeq, try.errorSeq = Failed, e.Seq, e.Seq
	}
	s.Kind, s.TryCount, s.Tries = "step", s.TryCount+1, append(s.Tries[max(len(s.Tries)-shownTries+1, 0):], try)
}

// addOpen says what the waits that are open now are for.
func (l *timeline) addOpen(waits []protocol.Wait) {
	for _, w := range waits {
		switch s, e := l.byKey[w.Key], opening(w); {
		case s == nil:
		case isPause(w):
			s.Status, s.EndedAt = Waiting, nil
		default:
			s.Kind, s.Name, s.ChildID = e.Kind, e.Name, e.ChildID
		}
	}
}
