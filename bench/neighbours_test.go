package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

// BenchmarkNeighbours times one tenant's runs beside each kind of bad neighbour, on a frontend and a worker in processes of their own.
// The baseline is the same runs just before the neighbour comes.
func BenchmarkNeighbours(b *testing.B) {
	for _, kind := range []struct {
		name  string
		start func(*neighbour)
		timed func(Client) work
	}{
		{"exponential-schemas", exponentialSchemas, largeStep},
		{"deep-schemas", deepSchemas, largeStep},
		{"wrong-array", wrongArray, largeStep},
		{"slow-uploads", slowUploads, largeStep},
		{"big-filters", bigFilters, largeStep},
		{"long-jobs", longJobs, builtInJob},
		{"unread-exports", unreadExports, largeStepAndExport},
		{"unread-answers", unreadAnswers, largeStep},
		{"idle-followers", idleFollowers, largeStep},
		{"progress-flood", progressFlood, largeStep},
		{"amplified-ingest", amplifiedIngest, builtInJob},
		{"child-tree", childTree, largeStep},
	} {
		b.Run(kind.name, func(b *testing.B) {
			var ratios []float64
			for round := range *rounds {
				b.Run(fmt.Sprint(round+1), func(b *testing.B) { ratios = append(ratios, besideNeighbour(b, kind.start, kind.timed)) })
			}
			// A shared machine may slow down between a round's two halves.
			if slices.Sort(ratios); len(ratios) > 0 && ratios[len(ratios)/2] > 3 {
				b.Errorf("the median of the ratios %.1f is above 3", ratios)
			}
		})
	}
}

// besideNeighbour is one round on new servers. It returns how many times longer the work takes beside the neighbour.
func besideNeighbour(b *testing.B, start func(*neighbour), workOf func(Client) work) float64 {
	s := New(b, WithTemporal(b))
	s.WorkerProcess()
	frontend, c := s.ServeProcess(FreeAddress(b))
	timed := workOf(c.With(s.NewKey("good", "admin", "*")))
	timesDuring(b, timed, *window/2)
	quiet := timesDuring(b, timed, *window)

	n := newNeighbour(c)
	defer n.stop()
	probes := probeReady(n.ctx, c)
	start(n)
	time.Sleep(*window / 2)
	beside := timesDuring(b, timed, 2**window)
	n.stop()

	b.Logf("%d runs, and the neighbour's answers by status: %v", len(beside), n.statuses)
	figures := map[string]float64{
		"quiet-ms": quiet[len(quiet)/2], "beside-ms": beside[len(beside)/2], "slowest-ms": slices.Max(beside),
		"not-ready": float64(<-probes), "peak-MB": residentMB(b, frontend, "VmHWM"),
	}
	figures["ratio"] = figures["beside-ms"] / figures["quiet-ms"]
	report(b, figures)
	if figures["not-ready"] > 0 || figures["peak-MB"] >= 512 {
		b.Errorf("/ready must always be 200, and memory under 512 MB: %v", figures)
	}
	return figures["ratio"]
}

// timesDuring does w again and again, one at a time, and returns the milliseconds in order. Each must succeed.
func timesDuring(b *testing.B, w work, d time.Duration) (ms []float64) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		start := time.Now()
		Check(b, w(b.Context(), 0))
		ms = append(ms, time.Since(start).Seconds()*1000)
	}
	slices.Sort(ms)
	return ms
}

// probeReady asks /ready ten times a second until ctx ends, and then gives the number of answers that were not 200.
func probeReady(ctx context.Context, c Client) <-chan int {
	result := make(chan int, 1)
	go func() {
		failures := 0
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if r, _ := c.With("").Try("GET /ready", nil); r.Status != 200 {
				failures++
			}
		}
		result <- failures
	}()
	return result
}

// largeStep is a run with one step of 100 KB and one attempt, on a Go worker over HTTP.
func largeStep(c Client) work {
	c.Serve(tenure.NewHandler("large-step", tenure.Options{MaxAttempts: 1}, func(ctx *tenure.Context, _ any) (int, error) {
		text, err := tenure.Step(ctx, "model", func(context.Context) (string, error) { return strings.Repeat("x", 100_000), nil })
		return len(text), err
	}))
	return toSuccess(c, "large-step", nil)
}

func largeStepAndExport(c Client) work {
	run, export := largeStep(c), answered(c, 200, "POST /v1/canonical/export", nil)
	return func(ctx context.Context, client int) error {
		if err := run(ctx, client); err != nil {
			return err
		}
		return export(ctx, client)
	}
}

// builtInJob is the ingestion of a short text, which needs one of the worker's slots.
func builtInJob(c Client) work {
	notes := c.Collection("notes", nil)
	return func(context.Context, int) error {
		notes.Finish("ingest-text", Object{"document_id": "d", "text": "hello"})
		return nil
	}
}

// neighbour is the tenant that misbehaves.
type neighbour struct {
	Client
	ctx context.Context
	// stop ends its clients, and waits for the calls that they have open.
	stop    func()
	clients sync.WaitGroup

	mu       sync.Mutex
	statuses map[int]int
}

func newNeighbour(c Client) *neighbour {
	ctx, cancel := context.WithCancel(c.T.Context())
	n := &neighbour{Client: c, ctx: ctx, statuses: map[int]int{}}
	n.stop = func() {
		cancel()
		n.clients.Wait()
	}
	return n
}

func (n *neighbour) count(status int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.statuses[status]++
}

// repeat has each of the clients make a call again as soon as it is answered, but at most ten times a second.
func (n *neighbour) repeat(clients int, route, body string) {
	content := []byte(body)
	for range clients {
		n.clients.Go(func() {
			for ticks := time.Tick(100 * time.Millisecond); n.ctx.Err() == nil; <-ticks {
				r, _ := n.Try(route, content)
				n.count(r.Status)
			}
		})
	}
}

// keep leaves an exchange open.
func (n *neighbour) keep(x Exchange) {
	n.clients.Go(func() {
		select {
		case status := <-x.Status:
			n.count(status)
		case <-n.ctx.Done():
		}
	})
}
