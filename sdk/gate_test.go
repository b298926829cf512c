package sdk_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// gate is a frontend's address that can go dead and come back, faster than a lease runs out.
type gate struct {
	*httptest.Server
	t       *testing.T
	dead    atomic.Bool
	polls   atomic.Int64
	refused sync.Map
}

func newGate(t *testing.T, target string) *gate {
	g, forward := &gate{t: t}, forwarder(t, target)
	g.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.dead.Load() {
			g.refused.Store(r.URL.Path, true)
			panic(http.ErrAbortHandler)
		}
		if r.URL.Path == "/v1/leases/poll" {
			g.polls.Add(1)
			defer g.polls.Add(-1)
		}
		Forward(forward, w, r)
	}))
	t.Cleanup(g.Close)
	return g
}

// shut breaks every connection, and each new one until open is called.
func (g *gate) shut() {
	g.dead.Store(true)
	g.CloseClientConnections()
}

func (g *gate) open() { g.dead.Store(false) }

func (g *gate) awaitPolls(some bool) {
	Eventually(g.t, "the worker begins or ends its polls", func() bool { return g.polls.Load() > 0 == some })
}

func (g *gate) awaitRefused(path string) {
	Eventually(g.t, "the worker calls "+path, func() bool {
		_, called := g.refused.Load(path)
		return called
	})
}
