package runs

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/quota"
)

// watchers wake the calls that wait on a run, in every process. Those then read the run's row.
//
// Ends, waits, answers and chunks come as notifications. Steps and progress send none, which would slow every
// commit, and a notification can be lost. So one query looks at all the watched runs at intervals.
type watchers struct {
	*Service
	listening, notifying sync.Once
	outbox               chan string
	// room bounds the calls that wait.
	room *quota.Budget

	mu      sync.Mutex
	watched map[string]*watchedRun
}

type watchedRun struct {
	// calls holds, for each call, whether it wants to hear of chunks.
	calls map[chan struct{}]bool
	// swept is as of the last sweep.
	swept lengths
}

// lengths are those of a run's history and of its stream.
type lengths struct{ history, stream int64 }

const (
	notifyChannel = "tenure_runs"
	// chunksOf goes before a run's id in a notification that is only of chunks.
	chunksOf      = "chunks "
	sweepInterval = 250 * time.Millisecond
	// untilChanged is the pause of a call that only a change to its run concerns.
	untilChanged = time.Hour
)

var errDraining = problem.New(http.StatusServiceUnavailable, "unavailable", "this instance is stopping: try again")

func newWatchers(s *Service) *watchers {
	return &watchers{
		Service: s, outbox: make(chan string, 4096), watched: map[string]*watchedRun{},
		room: quota.New(quota.Size{Total: 12_000, Reserve: 4000, Factor: 3}),
	}
}

// watch returns a channel that receives when the run may have changed.
func (w *watchers) watch(ctx context.Context, id string, chunks bool) (changed chan struct{}, stop func(), err error) {
	claimant := quota.ClaimantOf(ctx)
	if !w.room.TryAcquire(claimant, 1) {
		return nil, nil, problem.New(http.StatusTooManyRequests, "too_many_waiting", "this tenant has its share of the calls that may wait on this instance: try again")
	}
	w.listening.Do(func() {
		w.background.Go(w.listen)
		w.background.Go(w.sweep)
	})
	changed = make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watched[id] == nil {
		w.watched[id] = &watchedRun{calls: map[chan struct{}]bool{}}
	}
	run := w.watched[id]
	run.calls[changed] = chunks
	return changed, func() {
		w.room.Release(claimant, 1)
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(run.calls, changed); len(run.calls) == 0 {
			delete(w.watched, id)
		}
	}, nil
}

// await calls done at once, then when the run changes and after each pause, until it is true or limit comes.
func (w *watchers) await(ctx context.Context, id string, pause func() time.Duration, limit <-chan time.Time, done func() (bool, error)) error {
	changed, stop, err := w.watch(ctx, id, false)
	if err != nil {
		return err
	}
	defer stop()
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

func (w *watchers) wake(notification string) {
	id, onlyChunks := strings.CutPrefix(notification, chunksOf)
	w.mu.Lock()
	defer w.mu.Unlock()
	if run := w.watched[id]; run != nil {
		run.wake(onlyChunks)
	}
}

func (r *watchedRun) wake(onlyChunks bool) {
	for changed, wantsChunks := range r.calls {
		if onlyChunks && !wantsChunks {
			continue
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

func (w *watchers) sweep() {
	for {
		select {
		case <-w.alive.Done():
			return
		case <-time.After(sweepInterval):
		}
		w.mu.Lock()
		ids := slices.Collect(maps.Keys(w.watched))
		w.mu.Unlock()
		if len(ids) == 0 {
			continue
		}
		now, err := w.lengthsOf(ids)
		w.mu.Lock()
		for _, id := range ids {
			// A call is also woken to find that Postgres is down, or that its run has been deleted.
			if run := w.watched[id]; run != nil && (err != nil || now[id] != run.swept) {
				run.wake(err == nil && now[id].history == run.swept.history)
				run.swept = now[id]
			}
		}
		w.mu.Unlock()
	}
}

func (w *watchers) lengthsOf(ids []string) (map[string]lengths, error) {
	ctx, cancel := context.WithTimeout(w.alive, 10*time.Second)
	defer cancel()
	all := make(map[string]lengths, len(ids))
	return all, postgres.EachByIndex(ctx, w.db, func(row pgx.Row) error {
		var id string
		var l lengths
		err := row.Scan(&id, &l.history, &l.stream)
		all[id] = l
		return err
	}, `SELECT id, entries, stream_seq FROM runs WHERE id = ANY($1)`, ids)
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
