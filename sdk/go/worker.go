package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/client"
	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Worker serves handlers. Its zero value works beside "tenure dev".
type Worker struct {
	// URL and APIKey default to TENURE_URL and TENURE_API_KEY, and then to the file .tenure/env.
	URL, APIKey string
	// Namespace defaults to TENURE_NAMESPACE, and then to "default".
	Namespace string
	// Name is shown in the runs' histories. It defaults to the host's name and the process id.
	Name string
	// Concurrency is how many runs of each handler are worked on at once. Default 8.
	Concurrency int
	// DrainTimeout is how long the steps in flight get to finish when the worker stops. Default 20 s.
	DrainTimeout time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Format keeps the key out of logs.
func (w Worker) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "tenure.Worker(%s)", w.URL) }

// Run registers the handlers and works on their runs until ctx is done or the
// process gets SIGINT or SIGTERM. Each run in hand then finishes its step and is
// given back, which uses no attempt. Run waits for a server that is down, and
// returns an error if the server refuses a handler or the key.
func (w Worker) Run(ctx context.Context, handlers ...Handler) error {
	if len(handlers) == 0 {
		return errors.New("tenure: the worker has no handlers")
	}
	served := make(map[handlerVersion]executor.Handler, len(handlers))
	for _, each := range handlers {
		h := executor.Handler(each)
		key := handlerVersion{h.Name(), cmp.Or(h.Registration().Version, 1)}
		if _, twice := served[key]; twice {
			return fmt.Errorf("tenure: the worker has version %d of handler %q twice", key.version, key.name)
		}
		served[key] = h
	}
	client, err := client.New(w.URL, w.APIKey)
	if err != nil {
		return fmt.Errorf("tenure: %w", err)
	}
	host, _ := os.Hostname()
	w.Name = cmp.Or(w.Name, fmt.Sprint(host, ":", os.Getpid()))
	w.Namespace = cmp.Or(w.Namespace, os.Getenv("TENURE_NAMESPACE"), "default")
	w.Logger = cmp.Or(w.Logger, slog.Default())

	signalled, unhook := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer unhook()
	polling, stop := context.WithCancelCause(signalled)
	defer stop(nil)
	working, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	context.AfterFunc(polling, func() {
		unhook() // A second signal ends the process.
		time.AfterFunc(cmp.Or(w.DrainTimeout, 20*time.Second), abandon)
	})

	s := &serving{
		Worker: w, handlers: served, client: client, polling: polling, stop: stop, working: working,
		runner: executor.Runner{Service: executor.OverHTTP{Client: client}, Log: w.Logger, Shared: executor.NewShared(), Draining: polling.Done()},
	}
	for _, h := range handlers {
		if err := s.register(executor.Handler(h)); err != nil {
			stop(err)
		}
	}
	for group := range slices.Chunk(slices.Collect(maps.Keys(served)), maxHandlersInPoll) {
		s.open(newSlots(group, max(cmp.Or(w.Concurrency, 8), 1)))
	}
	s.busy.Wait()
	if refusal := problem.As(context.Cause(polling)); refusal != nil {
		return context.Cause(polling)
	}
	return nil
}

// serving is a worker while it runs.
type serving struct {
	Worker
	handlers         map[handlerVersion]executor.Handler
	client           *client.Client
	polling, working context.Context
	stop             context.CancelCauseFunc
	runner           executor.Runner
	busy             sync.WaitGroup
	// unknown holds the handlers that the worker has warned of.
	unknown sync.Map
}

// persist repeats a call until the server answers it or the worker stops.
func (s *serving) persist(method, path string, in, out any) error {
	warned := false
	return client.Retry(s.polling, 1<<62, func() error {
		ctx, cancel := context.WithTimeout(s.polling, time.Minute)
		defer cancel()
		err := s.client.Call(ctx, client.Request{Method: method, Path: path + "?namespace=" + url.QueryEscape(s.Namespace), Body: in}, out)
		if p := problem.As(err); err != nil && (p == nil || p.Retryable) && !warned && s.polling.Err() == nil {
			s.Logger.Warn("Tenure is not answering: the worker keeps trying", "error", err)
			warned = true
		}
		return err
	})
}

func (s *serving) register(h executor.Handler) error {
	if err := s.persist(http.MethodPut, "/v1/handlers/"+url.PathEscape(h.Name()), h.Registration(), nil); err != nil {
		return fmt.Errorf("tenure: registering handler %q: %w", h.Name(), err)
	}
	s.Logger.Info("serving", "handler", h.Name(), "version", cmp.Or(h.Registration().Version, 1), "namespace", s.Namespace)
	return nil
}

// open sends a poll, if there is one, and works on the runs that it brings.
func (s *serving) open(slots *slots, poll *protocol.Poll) {
	if poll == nil || s.polling.Err() != nil {
		return
	}
	s.busy.Go(func() {
		asked := time.Now()
		leases := s.ask(*poll)
		s.open(slots, slots.answered(poll, leases))
		for _, l := range leases {
			s.busy.Go(func() {
				key := handlerVersion{l.Handler, l.HandlerVersion}
				s.runner.Run(s.working, s.handlers[key], l, asked)
				s.open(slots, slots.release(key))
			})
		}
	})
}

func (s *serving) ask(poll protocol.Poll) []protocol.Lease {
	var result protocol.PollResult
	poll.Worker = s.Name
	err := s.persist(http.MethodPost, "/v1/leases/poll", poll, &result)
	switch p := problem.As(err); {
	case err == nil:
		s.warnOfUnknown(result.Unknown)
		return result.Leases
	case p == nil:
	case p.Status == http.StatusNotFound || p.Status == http.StatusMethodNotAllowed:
		s.Logger.Warn("the server is older than this SDK: the worker keeps trying until it is upgraded", "error", err)
		s.pause()
	case p.Status == http.StatusUnauthorized || p.Status == http.StatusForbidden || p.Status == http.StatusBadRequest:
		s.stop(fmt.Errorf("tenure: asking for runs: %w", err))
	case s.polling.Err() == nil:
		s.Logger.Warn("asking for runs failed", "error", err)
		s.pause()
	}
	return nil
}

// warnOfUnknown does not register the handlers again, since deleting a version is how it is rolled back.
func (s *serving) warnOfUnknown(unknown []protocol.FreeSlots) {
	for _, h := range unknown {
		if _, warned := s.unknown.LoadOrStore(handlerVersion{h.Handler, h.HandlerVersion}, true); !warned {
			s.Logger.Warn("a handler has been deleted, and gets no runs until it is registered again", "handler", h.Handler, "version", h.HandlerVersion)
		}
	}
}

func (s *serving) pause() {
	select {
	case <-time.After(5 * time.Second):
	case <-s.polling.Done():
	}
}
