package sdk_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// proxy stands between an SDK's tests and a real frontend. It notes which operations
// succeed, and has two routes of its own:
//
//	POST /test/tenants        gives {key} with every grant in a new tenant
//	GET  /test/tries?id=ID    gives the headers of each request with that X-Request-Id
//
// The header Test-Faults lists what befalls a call's tries, in order:
//
//	drop   the server does the work, and its answer is lost
//	cut    the answer breaks off after cutAfter bytes
//	busy   a 503 with Retry-After: 1, as a gateway's page
//	stall  no answer comes
type proxy struct {
	*httptest.Server
	stack   *Stack
	forward *httputil.ReverseProxy
	// routes only matches requests to patterns.
	routes *http.ServeMux

	mu      sync.Mutex
	pending map[string]string // the ids of the operations yet to succeed, by pattern
	tries   map[string][]Object
	tenants int
}

const cutAfter = 300

var errFault = errors.New("a fault that the test asked for")

func newProxy(t *testing.T, s *Stack) *proxy {
	p := &proxy{stack: s, routes: http.NewServeMux(), pending: map[string]string{}, tries: map[string][]Object{}}
	for _, o := range catalog(t) {
		pattern := o.REST.Method + " " + o.REST.Path
		p.routes.Handle(pattern, http.NotFoundHandler())
		p.pending[pattern] = o.ID
	}
	p.forward = forwarder(t, s.URL)
	p.forward.ModifyResponse = p.answer
	mux := http.NewServeMux()
	mux.HandleFunc("POST /test/tenants", p.newTenant)
	mux.HandleFunc("GET /test/tries", p.listTries)
	mux.HandleFunc("/", p.pass)
	p.Server = httptest.NewServer(mux)
	t.Cleanup(p.Close)
	return p
}

// forwarder passes requests on, and hangs up where it has no answer.
func forwarder(t testing.TB, to string) *httputil.ReverseProxy {
	target, err := url.Parse(to)
	Check(t, err)
	return &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
		FlushInterval: -1,
		ErrorHandler:  func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:      log.New(io.Discard, "", 0),
	}
}

type entry struct {
	ID   string
	REST struct{ Method, Path string }
}

func catalog(t *testing.T) []entry {
	text, err := os.ReadFile(Root("contracts", "public-sdk-surface.json"))
	Check(t, err)
	var c struct{ Operations []entry }
	Check(t, json.Unmarshal(text, &c))
	return c.Operations
}

func (p *proxy) newTenant(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	p.tenants++
	tenant := fmt.Sprint("tenant-", p.tenants)
	p.mu.Unlock()
	_ = json.NewEncoder(w).Encode(Object{"key": p.stack.NewKey(tenant, "admin", "*", "procedure_evaluate:default")})
}

func (p *proxy) listTries(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = json.NewEncoder(w).Encode(append([]Object{}, p.tries[r.URL.Query().Get("id")]...))
}

func (p *proxy) pass(w http.ResponseWriter, r *http.Request) {
	headers, id := Object{}, r.Header.Get("X-Request-Id")
	for name := range r.Header {
		headers[strings.ToLower(name)] = r.Header.Get(name)
	}
	p.mu.Lock()
	earlier := len(p.tries[id])
	p.tries[id] = append(p.tries[id], headers)
	p.mu.Unlock()

	var fault string
	if faults := strings.Fields(r.Header.Get("Test-Faults")); earlier < len(faults) {
		fault = faults[earlier]
	}
	switch r.Header.Set("Test-Faults", fault); fault {
	case "busy":
		w.Header().Set("Retry-After", "1")
		http.Error(w, "<h1>Service Unavailable</h1>", http.StatusServiceUnavailable)
	case "stall":
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	default:
		Forward(p.forward, w, r)
	}
}

func (p *proxy) answer(r *http.Response) error {
	if r.StatusCode < http.StatusBadRequest {
		_, pattern := p.routes.Handler(r.Request)
		p.mu.Lock()
		delete(p.pending, pattern)
		p.mu.Unlock()
	}
	switch r.Request.Header.Get("Test-Faults") {
	case "drop":
		return errFault
	case "cut":
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(io.LimitReader(r.Body, cutAfter), iotest.ErrReader(errFault)), r.Body}
	}
	return nil
}

func (p *proxy) uncalled() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Values(p.pending))
}
