package runs

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newState() *state {
	return &state{undoTime: 10 * time.Minute, row: row{
		Now: epoch, NotBefore: epoch, UpdatedAt: epoch, Deadline: new(epoch.Add(time.Hour)), Status: Queued,
		LeaseSeconds: 30, Retry: protocol.RetryPolicy{MaxAttempts: 3, InitialSeconds: 1, MaxSeconds: 60},
	}}
}

// moves are what can happen to a run, by the word that a test uses for each.
var moves = map[string]func(r *state){
	"lease":       func(r *state) { r.grant([]byte("hash"), "", true) },
	"old-lease":   func(r *state) { r.grant([]byte("hash"), "", false) },
	"complete":    func(r *state) { r.succeed(json.RawMessage("1")) },
	"fail":        func(r *state) { r.failAttempt(attemptFailure{}) },
	"fail-final":  func(r *state) { r.failAttempt(attemptFailure{final: true, strike: []string{"s"}}) },
	"fail-429":    func(r *state) { r.failAttempt(attemptFailure{retryAfter: 20 * time.Second}) },
	"fail-replay": func(r *state) { r.failAttempt(attemptFailure{strike: []string{"s"}, replayed: true}) },
	"release":     (*state).release,
	"restart":     (*state).restartAttempts,
	"undo":        func(r *state) { r.UndoDeclared = true },
	"open":        func(r *state) { r.open(protocol.Wait{Key: fmt.Sprint("w", r.Entries), Event: "e"}, HistoryEntry{}) },
	"pause": func(r *state) {
		r.open(protocol.Wait{Key: fmt.Sprint("s", r.Entries), Until: new(r.Now.Add(5 * time.Second)), FailedTries: 2}, HistoryEntry{})
	},
	"close":   func(r *state) { r.close(r.Waits[0].Key, 0) },
	"suspend": (*state).suspend,
	"outcome": func(r *state) { r.endWait(0, outcome{}) },
	"cancel":  func(r *state) { r.requestCancel(nil) },
	"second":  func(r *state) { r.Now = r.Now.Add(time.Second) },
	"minute":  func(r *state) { r.Now = r.Now.Add(time.Minute) },
	"hour":    func(r *state) { r.Now = r.Now.Add(time.Hour) },
}

// summary is a run in a line: its status, then only what is not zero.
func summary(r *state) string {
	parts := []string{r.Status}
	add := func(given bool, words ...any) {
		if given {
			parts = append(parts, fmt.Sprint(words...))
		}
	}
	if r.Error != nil {
		add(true, r.Error.Code)
	}
	add(r.undoing() && !r.ended(), "undoing")
	add(r.Failures > 0 && !r.ended(), "failures=", r.Failures)
	add(len(r.Waits) > 0, "waits=", len(r.Waits))
	add(r.Status == Queued && r.NotBefore.After(r.Now), "in=", r.NotBefore.Sub(r.Now))
	for _, e := range r.journal {
		add(true, "+", e.kind)
	}
	return strings.Join(parts, " ")
}

func TestTransitions(t *testing.T) {
	for _, c := range []struct{ promise, moves, want string }{
		{"a result ends the run", "lease complete", "succeeded"},
		{"the pause doubles", "lease fail second lease fail", "queued failures=2 in=2s"},
		{"the last attempt fails the run", "lease fail minute lease fail minute lease fail", "failed handler_error"},
		{"a final error skips the other attempts", "lease fail-final", "failed handler_error +retry"},
		{"a 429 lengthens the pause", "lease fail-429", "queued failures=1 in=20s"},
		{"a replayed failure uses no attempt", "lease fail minute lease fail-replay", "queued failures=1 in=1s +retry"},
		{"a release uses no attempt", "lease release", "queued"},
		{"a silent worker uses one", "lease minute", "queued failures=1 in=1s"},
		{"the deadline ends a run in any state", "lease open suspend hour", "timed_out timeout"},
		{"a cancel ends a run that no worker holds", "lease open suspend cancel", "cancelled"},
		{"a cancel waits for the worker", "lease cancel", "running"},
		{"a result beats a cancel", "lease cancel complete", "succeeded"},
		{"a cancel beats a retry", "lease cancel fail", "cancelled"},
		{"an outcome leaves the lease held", "lease open outcome", "running +value"},
		{"any one outcome resumes a journaled run", "lease open open suspend outcome", "queued waits=1 +value"},
		{"any other run waits for all", "old-lease open open suspend outcome", "waiting waits=1 +value"},
		{"waits outlast a failed attempt", "lease open fail", "queued failures=1 waits=1 in=1s"},
		{"an outcome in the backoff resets nothing", "lease open fail outcome", "queued failures=1 in=1s +value"},
		{"coming to rest resets the attempts", "lease fail second lease open suspend", "waiting waits=1"},
		{"a step's pause does not", "lease fail second lease pause suspend outcome", "queued failures=1 +retry"},
		{"returning closes the open waits", "lease open open complete", "succeeded +closed +closed"},
		{"a failure is undone first", "lease undo open fail-final", "queued undoing"},
		{"and then stands", "lease undo fail-final lease complete", "failed handler_error"},
		{"so is a cancel", "lease undo open suspend cancel lease complete", "cancelled"},
		{"so is a timeout, past the deadline", "lease undo hour lease second", "running undoing"},
		{"a cancel does not stop the undo steps", "lease undo fail-final cancel", "queued undoing"},
		{"the undo steps are retried", "lease undo fail-final lease minute", "queued undoing failures=1 in=1s"},
		{"the undo steps have a time limit", "lease undo cancel release hour", "cancelled"},
		{"a success is not undone", "lease undo complete", "succeeded"},
	} {
		r := newState()
		for move := range strings.FieldsSeq(c.moves) {
			moves[move](r)
			r.catchUp()
		}
		if got := summary(r); got != c.want {
			t.Errorf("%s: after %q the run is %q, want %q", c.promise, c.moves, got, c.want)
		}
	}
}

// possible lists the moves that the service would let a run make now.
func possible(r *state) []string {
	names := []string{"second", "second", "second", "minute"}
	switch {
	case r.ended():
		return append(names, "cancel", "hour")
	case r.next().Ready:
		return append(names, "lease", "lease", "lease", "lease", "lease", "lease")
	case len(r.Waits) > 0:
		names = append(names, "outcome", "outcome")
	}
	if r.Status != Running {
		return append(names, "cancel", "hour")
	}
	if len(r.Waits) > 0 && !r.stopping() {
		names = append(names, "suspend", "suspend", "suspend", "close")
	}
	return append(names, "complete", "fail", "fail", "fail-final", "fail-429", "fail-replay", "release", "restart", "undo", "undo", "open", "open", "open", "pause", "cancel")
}

// brokenInvariant compares a run with how it was before a move, and names what must never be.
func brokenInvariant(before row, r *state) string {
	n := r.next()
	for broken, what := range map[string]bool{
		"an ended run changed":                    before.EndedAt != nil && (r.Status != before.Status || r.Entries != before.Entries),
		"it has an end time but an open status":   r.ended() == slices.Contains([]string{Queued, Running, Waiting}, r.Status),
		"it has a lease and is not running":       (r.LeaseHash != nil) != (r.Status == Running),
		"its lease outlasts its time limit":       r.LeaseExpiresAt != nil && r.LeaseExpiresAt.After(*r.timeLimit()),
		"it waits for nothing":                    r.Status == Waiting && len(r.Waits) == 0,
		"it has ended with a wait open":           r.ended() && len(r.Waits) > 0,
		"it is open past its time limit":          !r.ended() && !r.Now.Before(*r.timeLimit()),
		"nothing would ever move it":              !r.ended() && !n.Ready && n.Within == 0,
		"it is offered while it is not queued":    n.Ready && r.Status != Queued,
		"it is open with no attempt left":         !r.ended() && r.Failures >= r.Retry.MaxAttempts,
		"it ignores a cancel that nobody delays":  r.stopping() && !r.ended() && r.Status != Running,
		"it ended with its undo steps not begun":  r.ended() && r.Status != Succeeded && r.UndoDeclared && !r.undoing(),
		"it ended otherwise than it was going to": r.ended() && r.undoing() && r.Status != r.Ending.Status,
		"its ending changed":                      before.Ending != nil && r.Ending != before.Ending,
		"its history has a gap":                   int(r.Entries) != len(r.history),
		"its journal is out of order":             !slices.IsSortedFunc(r.journal, func(a, b entry) int { return int(a.seq - b.seq) }),
		"its journal_seq is not its last entry's": len(r.journal) > 0 && r.JournalSeq != r.journal[len(r.journal)-1].seq,
	} {
		if what {
			return broken
		}
	}
	return ""
}

func TestNoSequenceOfMovesBreaksARun(t *testing.T) {
	ends := map[string]int{}
	for seed := range uint64(2000) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newState()
		var made []string
		for range 40 {
			names, before := possible(r), r.row
			made = append(made, names[random.IntN(len(names))])
			moves[made[len(made)-1]](r)
			r.catchUp()
			if broken := brokenInvariant(before, r); broken != "" {
				t.Fatalf("seed %d: %s: %q gives %q", seed, broken, made, summary(r))
			}
		}
		// Left alone, it ends: at its deadline, or once its undo steps have had their time.
		for range 2 {
			moves["hour"](r)
			r.catchUp()
		}
		if !r.ended() {
			t.Fatalf("seed %d: %q never ends", seed, made)
		}
		ends[fmt.Sprint(r.Status, r.undoing())]++
	}
	if len(ends) != 7 {
		t.Errorf("the moves do not reach each end, with and without undo steps: %v", ends)
	}
}

func TestHandlerTimeLeavesOutWaitsButNotStepsBesideThem(t *testing.T) {
	at := func(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }
	got := handlerTime([]HistoryEntry{
		{At: at(0), Type: "attempt_started", Status: Running},
		{At: at(1), Type: "wait_opened", Key: "w"},
		{At: at(10), Type: "step", Key: "beside", Seconds: 2},
		{At: at(20), Type: "suspended", Status: Waiting},
		{At: at(30), Type: "wait_ended", Key: "w"},
		{At: at(40), Type: "attempt_started", Status: Running},
		{At: at(70), Type: "attempt_failed", Status: Queued, Error: &protocol.RunError{Code: leaseExpired}},
		{At: at(80), Type: "attempt_started", Status: Running},
		{At: at(84), Type: "step_failed", Key: "s", Seconds: 4},
		{At: at(90), Type: "wait_ended", Key: "s"},
		{At: at(98), Type: "ended", Status: Succeeded},
	})
	if want := (1 + 2 + 4 + 8) * time.Second; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
