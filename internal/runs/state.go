package runs

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// state is a run as a transaction holds it. Its methods are the run's transitions.
// They do no I/O: they change the fields and note what else is to be written.
type state struct {
	now time.Time // by Postgres's clock, the only one that decides

	id, tenant, namespace, handler string
	version                        int
	job                            authz.Capability
	parentID                       *string
	depth                          int
	actor                          authz.Actor
	traceparent                    string
	queue, workflow                string
	retry                          protocol.RetryPolicy
	leaseSeconds                   float64
	deadline                       *time.Time

	status          string
	failure         *protocol.RunError
	waits           []protocol.Wait
	attempt         int
	failures        int
	cancelRequested bool
	fence           int64
	leaseHash       []byte
	leaseExpiry     *time.Time
	notBefore       time.Time
	endedAt         *time.Time
	entries         int64
	checkpoints     int

	// What this transaction has done.
	statusBefore string
	changed      bool
	result       json.RawMessage
	newEntries   []HistoryEntry
	outcomes     []outcome
	commands     []command
}

// outcome is the checkpoint of a wait that has just ended.
type outcome struct {
	key   string
	seq   int64
	value any
}

func (r *state) ended() bool { return r.endedAt != nil }

// busy reports whether something is at work on the run that a cancel has to wait for.
func (r *state) busy() bool { return r.status == Running }

func (r *state) record(e HistoryEntry) int64 {
	r.entries++
	e.Seq, e.At = r.entries, r.now
	r.newEntries, r.changed = append(r.newEntries, e), true
	return e.Seq
}

func (r *state) become(status string, e HistoryEntry) {
	r.status, r.leaseHash, r.leaseExpiry = status, nil, nil
	e.Status = status
	r.record(e)
}

func (r *state) raiseFence(number int64) {
	if number > r.fence {
		r.fence, r.changed = number, true
	}
}

func (r *state) beginAttempt(worker string) {
	r.attempt = r.failures + 1
	r.become(Running, HistoryEntry{Type: "attempt_started", Attempt: r.attempt, Worker: worker})
}

func (r *state) grant(tokenHash []byte, worker string) {
	r.beginAttempt(worker)
	r.leaseHash, r.leaseExpiry = tokenHash, new(r.now.Add(protocol.Seconds(r.leaseSeconds)))
	if r.deadline != nil && r.deadline.Before(*r.leaseExpiry) {
		r.leaseExpiry = r.deadline
	}
}

func (r *state) end(status string, failure *protocol.RunError) {
	r.failure, r.endedAt, r.waits = failure, new(r.now), nil
	r.become(status, HistoryEntry{Type: "ended", Error: failure})
}

func (r *state) succeed(result json.RawMessage) {
	r.result = result
	r.end(Succeeded, nil)
}

func (r *state) failAttempt(code, message string, retryable bool) {
	failure := &protocol.RunError{Code: problem.Clean(code, 128), Message: problem.Clean(message, 8192)}
	r.failures++
	failed := HistoryEntry{Type: "attempt_failed", Attempt: r.attempt, Error: failure}
	switch {
	case r.cancelRequested:
		r.record(failed)
		r.end(Cancelled, nil)
	case !retryable || r.failures >= r.retry.MaxAttempts:
		r.record(failed)
		r.end(Failed, failure)
	default:
		pause := min(r.retry.InitialSeconds*math.Exp2(float64(r.failures-1)), r.retry.MaxSeconds)
		r.notBefore = r.now.Add(protocol.Seconds(pause))
		r.become(Queued, failed)
	}
}

func (r *state) release() { r.become(Queued, HistoryEntry{Type: "released", Attempt: r.attempt}) }

func (r *state) suspend(waits []protocol.Wait) {
	r.waits = waits
	keys := make([]string, len(waits))
	for i, w := range waits {
		keys[i] = w.Key
	}
	r.become(Waiting, HistoryEntry{Type: "suspended", Keys: keys})
}

// endWait makes value the checkpoint of the wait at index i. After the last wait the run is queued again.
func (r *state) endWait(i int, value any) {
	w := r.waits[i]
	r.waits = append(r.waits[:i:i], r.waits[i+1:]...)
	if seq := r.record(HistoryEntry{Type: "wait_ended", Key: w.Key}); !watches(w) {
		r.checkpoints++
		r.outcomes = append(r.outcomes, outcome{w.Key, seq, value})
	}
	if len(r.waits) == 0 {
		r.failures = 0
		r.become(Queued, HistoryEntry{Type: "resumed"})
	}
}

func (r *state) requestCancel(actor *authz.Actor) {
	if !r.ended() && !r.cancelRequested {
		r.cancelRequested = true
		r.record(HistoryEntry{Type: "cancel_requested", Actor: actor})
	}
}

const leaseExpired = "lease_expired"

// catchUp applies what the clock and a cancel request have made due.
func (r *state) catchUp() {
	if r.ended() {
		return
	}
	if r.deadline != nil && !r.now.Before(*r.deadline) {
		if r.cancelRequested {
			r.end(Cancelled, nil)
		} else {
			r.end(TimedOut, &protocol.RunError{Code: "timeout", Message: "the run did not end by its deadline, " + r.deadline.Format(time.RFC3339)})
		}
		return
	}
	if r.leaseExpiry != nil && !r.now.Before(*r.leaseExpiry) {
		r.failAttempt(leaseExpired, fmt.Sprintf("the worker sent no heartbeat for %v s", r.leaseSeconds), true)
	}
	if r.cancelRequested && !r.busy() && !r.ended() {
		r.end(Cancelled, nil)
	}
}

// shownBytes is the largest input or result that is copied into Temporal for people to read.
const shownBytes = 8 << 10

// next tells the workflow what to do.
func (r *state) next() workflows.Next {
	n := workflows.Next{Fence: r.fence, Held: r.leaseHash != nil, Cancel: r.cancelRequested}
	if r.ended() {
		n.End = &workflows.End{Status: r.status}
		if len(r.result) <= shownBytes {
			n.End.Result = r.result
		}
		if r.failure != nil {
			n.End.ErrorCode, n.End.ErrorMessage = r.failure.Code, r.failure.Message
		}
		return n
	}
	due := []*time.Time{r.deadline, r.leaseExpiry}
	for _, w := range r.waits {
		due = append(due, w.Until)
	}
	if n.Ready = r.status == Queued && !r.now.Before(r.notBefore); r.status == Queued && !n.Ready {
		due = append(due, &r.notBefore)
	}
	for _, at := range due {
		if at == nil {
			continue
		}
		if within := min(max(at.Sub(r.now), time.Millisecond), 365*24*time.Hour); n.Within == 0 || within < n.Within {
			n.Within, n.At = within, r.now.Add(within)
		}
	}
	return n
}
