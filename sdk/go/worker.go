package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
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

	s := &serving{Worker: w, client: client, polling: polling, stop: stop, working: working, shared: executor.NewShared()}
	for _, h := range handlers {
		if err := s.register(executor.Handler(h)); err != nil {
			stop(err)
		}
	}
	for _, h := range handlers {
		slots := make(chan struct{}, max(cmp.Or(w.Concurrency, 8), 1))
		// With one poller, a burst of runs would be taken one round trip at a time.
		for range min(cap(slots), 4) {
			s.busy.Go(func() { s.poll(executor.Handler(h), slots) })
		}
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
	client           *client.Client
	polling, working context.Context
	stop             context.CancelCauseFunc
	shared           *executor.Shared
	busy             sync.WaitGroup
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

// poll takes a slot before it asks for work, so that no lease waits for one.
func (s *serving) poll(h executor.Handler, slots chan struct{}) {
	runner := executor.Runner{Service: executor.OverHTTP{Client: s.client}, Log: s.Logger, Shared: s.shared, Draining: s.polling.Done()}
	request := protocol.Request{Handler: h.Name(), HandlerVersion: cmp.Or(h.Registration().Version, 1), Worker: s.Name, WaitSeconds: 30, Journal: true}
	for s.polling.Err() == nil {
		select {
		case slots <- struct{}{}:
		case <-s.polling.Done():
			return
		}
		var l protocol.Lease
		asked := time.Now()
		err := s.persist(http.MethodPost, "/v1/leases", request, &l)
		if err == nil && l.Token != "" {
			s.busy.Go(func() {
				defer func() { <-slots }()
				runner.Run(s.working, h, l, asked)
			})
			continue
		}
		<-slots
		switch p := problem.As(err); {
		case p == nil:
		case p.Status == http.StatusBadRequest && strings.HasPrefix(p.Detail, "journal"):
			s.Logger.Warn("the server is older than this SDK: the worker keeps trying until it is upgraded")
			s.pause()
		case p.Status == http.StatusUnauthorized || p.Status == http.StatusForbidden || p.Status == http.StatusBadRequest:
			s.stop(fmt.Errorf("tenure: asking for runs of %q: %w", h.Name(), err))
		default:
			s.Logger.Warn("asking for work failed", "handler", h.Name(), "error", err)
			s.pause()
		}
	}
}

func (s *serving) pause() {
	select {
	case <-time.After(5 * time.Second):
	case <-s.polling.Done():
	}
}
