package runs

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// HandlerTime is how long workers ran a run's handler. It leaves out queueing, waits with no step
// in flight beside them, and attempts whose lease ran out, since nobody knows when their workers died.
func (s *Service) HandlerTime(ctx context.Context, id string) (time.Duration, error) {
	history, err := s.entries(ctx, id, 0, math.MaxInt32)
	return handlerTime(history), err
}

// edge is a moment at which the number of leases, open waits or steps in flight changes.
type edge struct {
	at                   time.Time
	leases, waits, steps int
}

func handlerTime(history []HistoryEntry) (ran time.Duration) {
	var edges []edge
	var leased time.Time
	// A wait opens with one entry and a step's pause with another, so only its end shows that there was one.
	opened := map[string]time.Time{}
	for _, e := range history {
		switch e.Type {
		case "step", "step_failed":
			edges = append(edges, edge{at: e.At.Add(-protocol.Seconds(e.Seconds)), steps: 1}, edge{at: e.At, steps: -1})
			opened[e.Key] = e.At
		case "wait_opened":
			opened[e.Key] = e.At
		case "wait_ended", "closed":
			if at, ok := opened[e.Key]; ok {
				edges = append(edges, edge{at: at, waits: 1}, edge{at: e.At, waits: -1})
			}
			delete(opened, e.Key)
		}
		switch {
		case e.Status == Running:
			leased = e.At
		case e.Type == "attempt_failed" && e.Error.Code == leaseExpired:
			leased = time.Time{}
		case e.Status != "" && !leased.IsZero():
			edges, leased = append(edges, edge{at: leased, leases: 1}, edge{at: e.At, leases: -1}), time.Time{}
		}
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return a.at.Compare(b.at) })
	var now edge
	for _, e := range edges {
		if now.leases > 0 && (now.waits == 0 || now.steps > 0) {
			ran += e.at.Sub(now.at)
		}
		now = edge{e.at, now.leases + e.leases, now.waits + e.waits, now.steps + e.steps}
	}
	return ran
}
