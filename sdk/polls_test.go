package sdk_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// slotsOfEach is the concurrency of the scenario's workers.
const slotsOfEach = 2

// pollServer stands in for a frontend, so that a test decides when each poll and each run ends.
// It fails the test if a worker names a slot that is not free.
type pollServer struct {
	t      *testing.T
	worker *Process

	mu   sync.Mutex
	open []*openPoll
	// taken counts each handler's slots that are in an open poll or filled by a run.
	taken map[string]int
	// refusal is the status of the next poll, if it is not zero.
	refusal  int
	mostOpen int
	// finish lets one run of a handler complete.
	finish map[string]chan struct{}
}

type openPoll struct {
	protocol.Poll
	answer chan protocol.PollResult
}

// eachIdleWorker runs a test for each language's worker, with that many handlers. The first poll gets the refusal.
func eachIdleWorker(t *testing.T, handlers, refusal int, test func(*testing.T, *pollServer)) {
	t.Parallel()
	// They mostly wait, so all run at once, whatever -parallel says.
	var all sync.WaitGroup
	for language, command := range scenarioWorkers {
		all.Go(func() {
			t.Run(language, func(t *testing.T) {
				s := &pollServer{t: t, taken: map[string]int{}, finish: map[string]chan struct{}{}, refusal: refusal}
				mux := http.NewServeMux()
				mux.HandleFunc("PUT /v1/handlers/", func(w http.ResponseWriter, _ *http.Request) { reply(w, Object{"version": 1, "namespace": "default"}) })
				mux.HandleFunc("POST /v1/leases/poll", s.poll)
				mux.HandleFunc("POST /v1/leases/complete", s.complete)
				mux.HandleFunc("POST /v1/leases/heartbeat", func(w http.ResponseWriter, _ *http.Request) { reply(w, protocol.LeaseState{}) })
				server := httptest.NewServer(mux)
				t.Cleanup(server.Close)
				// Go's runtime starts threads by the number of cores.
				s.worker = Spawn(t, command(t, []string{"TENURE_URL=" + server.URL, "TENURE_API_KEY=key", "GOMAXPROCS=4", fmt.Sprint("IDLE_HANDLERS=", handlers-1)}))
				s.awaitSlots(handlers * slotsOfEach)
				test(t, s)
			})
		})
	}
	all.Wait()
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

func (s *pollServer) poll(w http.ResponseWriter, r *http.Request) {
	p := &openPoll{answer: make(chan protocol.PollResult, 1)}
	if err := json.NewDecoder(r.Body).Decode(&p.Poll); err != nil {
		return
	}
	if status := s.admit(p); status != 0 {
		http.Error(w, http.StatusText(status), status)
		return
	}
	if p.WaitSeconds == 1 {
		time.AfterFunc(50*time.Millisecond, func() { s.answer(func(open *openPoll) bool { return open == p }, protocol.PollResult{}) })
	}
	select {
	case result := <-p.answer:
		reply(w, Object{"leases": append([]protocol.Lease{}, result.Leases...), "unknown": append([]protocol.FreeSlots{}, result.Unknown...)})
	case <-r.Context().Done():
	}
}

func (s *pollServer) admit(p *openPoll) (refusal int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refusal, s.refusal = s.refusal, 0; refusal != 0 {
		return refusal
	}
	if n := len(p.Handlers); n == 0 || n > 1000 {
		s.t.Errorf("a poll names %d handlers", n)
	}
	for _, h := range p.Handlers {
		if s.taken[h.Handler] += h.Slots; h.Slots < 1 || s.taken[h.Handler] > slotsOfEach {
			s.t.Errorf("a poll names %d slots of %s, which makes %d", h.Slots, h.Handler, s.taken[h.Handler])
		}
	}
	s.open = append(s.open, p)
	s.mostOpen = max(s.mostOpen, len(s.open))
	return 0
}

// answer ends the oldest open poll that matches, if there is one.
func (s *pollServer) answer(matches func(*openPoll) bool, result protocol.PollResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.open, matches)
	if i < 0 {
		return
	}
	for _, h := range s.open[i].Handlers {
		s.taken[h.Handler] -= h.Slots
	}
	for _, l := range result.Leases {
		s.taken[l.Handler]++
		s.finish[l.Handler] = make(chan struct{})
	}
	s.open[i].answer <- result
	s.open = slices.Delete(s.open, i, i+1)
}

func (s *pollServer) complete(w http.ResponseWriter, r *http.Request) {
	var in protocol.Complete
	_ = json.NewDecoder(r.Body).Decode(&in)
	handler := in.Token
	select {
	case <-s.finishOf(handler):
	case <-r.Context().Done():
		return
	}
	s.mu.Lock()
	s.taken[handler]--
	s.mu.Unlock()
	reply(w, protocol.LeaseOutcome{Status: "succeeded"})
}

func (s *pollServer) finishOf(handler string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finish[handler]
}

// slots counts those in the open polls that match.
func (s *pollServer) slots(matches func(*openPoll) bool) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.open {
		for _, h := range p.Handlers {
			if matches(p) {
				n += h.Slots
			}
		}
	}
	return n
}

func anyPoll(*openPoll) bool    { return true }
func longPoll(p *openPoll) bool { return p.WaitSeconds > 1 }

func (s *pollServer) awaitSlots(n int) {
	s.t.Helper()
	Eventually(s.t, fmt.Sprint("the open polls name ", n, " slots"), func() bool { return s.slots(anyPoll) == n })
}

func TestFreedSlotsAreOfferedAgainInAtMostFourPolls(t *testing.T) {
	const handlers, busy = 8, 6
	eachIdleWorker(t, handlers, http.StatusNotFound, func(t *testing.T, s *pollServer) {
		s.worker.Await("older than this")

		var leases []protocol.Lease
		for i := range busy * slotsOfEach {
			name := fmt.Sprint("idle-", i%busy)
			leases = append(leases, protocol.Lease{
				Token: name, RunID: fmt.Sprint("run_", i), Handler: name, HandlerVersion: 1, Attempt: 1, LeaseSeconds: 3600,
				Journal: &protocol.JournalHead{OpenWaits: []string{}},
			})
		}
		s.answer(anyPoll, protocol.PollResult{Leases: leases, Unknown: []protocol.FreeSlots{{Handler: "scenario", HandlerVersion: 1}}})
		s.worker.Await("has been deleted")
		free := (handlers - busy) * slotsOfEach
		s.awaitSlots(free)
		// Each of these handlers had no slot left, so each needs a poll, and no long one has ended.
		for _, l := range leases[:busy] {
			s.finishOf(l.Handler) <- struct{}{}
			free++
			s.awaitSlots(free)
		}
		for _, l := range leases[busy:] {
			s.finishOf(l.Handler) <- struct{}{}
		}

		Eventually(t, "the idle worker has only long polls", func() bool {
			merged := s.slots(longPoll) == handlers*slotsOfEach
			if !merged {
				s.answer(longPoll, protocol.PollResult{})
			}
			return merged
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		Equal(t, s.mostOpen, 4)
	})
}

func TestHandlersBeyondAThousandGoInAnotherPoll(t *testing.T) {
	eachIdleWorker(t, 1001, 0, func(t *testing.T, s *pollServer) {
		Equal(t, s.slots(func(p *openPoll) bool { return len(p.Handlers) == 1 }), slotsOfEach)
	})
}
