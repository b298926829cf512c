package runs

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
)

// watchers wake the calls that wait on a run, in every process. They only save
// time: whoever waits also polls, and reads the truth from the run's row.
type watchers struct {
	*Service
	listening, notifying sync.Once
	outbox               chan string

	mu      sync.Mutex
	waiting map[string][]chan struct{}
}

const notifyChannel = "tenure_runs"

var errDraining = problem.New(http.StatusServiceUnavailable, "unavailable", "this instance is stopping: try again")

func newWatchers(s *Service) *watchers {
	return &watchers{Service: s, outbox: make(chan string, 4096), waiting: map[string][]chan struct{}{}}
}

// await calls done at once, then when the run changes and after each pause, until it is true or limit comes.
func (w *watchers) await(ctx context.Context, id string, pause func() time.Duration, limit <-chan time.Time, done func() (bool, error)) error {
	w.listening.Do(func() { w.background.Go(w.listen) })
	changed := make(chan struct{}, 1)
	w.mu.Lock()
	w.waiting[id] = append(w.waiting[id], changed)
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.waiting[id] = slices.DeleteFunc(w.waiting[id], func(c chan struct{}) bool { return c == changed }); len(w.waiting[id]) == 0 {
			delete(w.waiting, id)
		}
	}()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(pause()):
		case <-limit:
			return nil
		case <-w.draining:
			return errDraining
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func every(interval time.Duration) func() time.Duration {
	return func() time.Duration { return interval }
}

func (w *watchers) wake(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, changed := range w.waiting[id] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// announce is called after the commit. A NOTIFY inside it would hold one lock for
// the whole database until the commit is on disk, and so end group commit.
func (w *watchers) announce(ids []string) {
	for _, id := range ids {
		w.notifying.Do(func() { w.background.Go(w.notify) })
		w.wake(id)
		select {
		case w.outbox <- id:
		default:
		}
	}
}

func (w *watchers) notify() {
	for {
		select {
		case <-w.alive.Done():
			return
		case id := <-w.outbox:
			ids := []string{id}
			for len(w.outbox) > 0 {
				ids = append(ids, <-w.outbox)
			}
			_, _ = w.db.Exec(w.alive, `SELECT pg_notify($1, id) FROM unnest($2::text[]) id`, notifyChannel, ids)
		}
	}
}

func (w *watchers) listen() {
	for {
		w.log.Debug("listening for changes to runs stopped", "error", w.listenOnce())
		select {
		case <-w.alive.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (w *watchers) listenOnce() error {
	pooled, err := w.db.Acquire(w.alive)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer conn.Close(context.Background())
	if _, err := conn.Exec(w.alive, "LISTEN "+notifyChannel); err != nil {
		return err
	}
	for {
		notification, err := conn.WaitForNotification(w.alive)
		if err != nil {
			return err
		}
		w.wake(notification.Payload)
	}
}
