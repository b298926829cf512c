package testkit

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tenure/tenure/server"
)

// Provider is an OpenAI-compatible server on loopback. A text's vector is its length, its
// number of words and 1, and vectors come last first. A completion repeats the last message.
type Provider struct {
	URL string

	mu       sync.Mutex
	requests []ProviderRequest
	before   func(http.ResponseWriter, ProviderRequest) bool
}

// ProviderRequest is what a Provider was sent.
type ProviderRequest struct {
	Path     string      `json:"-"`
	Header   http.Header `json:"-"`
	Body     string      `json:"-"`
	Input    []string
	Messages []struct{ Content string }
}

// NewProvider starts a provider.
func NewProvider(t testing.TB) *Provider {
	p := &Provider{}
	listener := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(listener.Close)
	p.URL = listener.URL + "/v1"
	return p
}

// Before passes each later request to answer first. If answer returns true, it has written the response.
func (p *Provider) Before(answer func(http.ResponseWriter, ProviderRequest) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.before = answer
}

// Hold makes the first request that has a word wait. It returns a function that waits for it to come, and one that lets it go on.
func (p *Provider) Hold(t testing.TB, word string) (arrived, release func()) {
	first, came, open := make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	first <- struct{}{}
	p.Before(func(_ http.ResponseWriter, r ProviderRequest) bool {
		if strings.Contains(r.Body, word) {
			select {
			case <-first:
				close(came)
				<-open
			default:
			}
		}
		return false
	})
	release = sync.OnceFunc(func() { close(open) })
	t.Cleanup(release)
	return func() { Receive(t, came) }, release
}

// Requests returns what has come since the last call.
func (p *Provider) Requests() (all []ProviderRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all, p.requests = p.requests, nil
	return all
}

func (p *Provider) serve(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	r := ProviderRequest{Path: req.URL.Path, Header: req.Header, Body: string(body)}
	_ = json.Unmarshal(body, &r)
	p.mu.Lock()
	p.requests = append(p.requests, r)
	before := p.before
	p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if before != nil && before(w, r) {
		return
	}
	answer := Object{"data": []Object{{"id": "small"}, {"id": "large"}}}
	switch r.Path {
	case "/v1/embeddings":
		var data []Object
		for i, text := range slices.Backward(r.Input) {
			data = append(data, Object{"index": i, "embedding": []int{len(text), len(strings.Fields(text)), 1}})
		}
		answer = Object{"data": data, "usage": Object{"prompt_tokens": len(data), "total_tokens": len(data)}}
	case "/v1/chat/completions":
		answer = Object{
			"model": "small-1", "usage": Object{"prompt_tokens": 7, "completion_tokens": 0, "total_tokens": 7},
			"choices": []Object{{"finish_reason": "stop", "message": Object{"content": r.Messages[len(r.Messages)-1].Content}}},
		}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// WithProviders gives a stack a configuration of providers.
func WithProviders(t testing.TB, providers Object) func(*server.Settings) {
	t.Helper()
	text, err := json.Marshal(providers)
	Check(t, err)
	path := filepath.Join(t.TempDir(), "providers.json")
	Check(t, os.WriteFile(path, text, 0o600))
	return func(s *server.Settings) { s.ProvidersFile = path }
}

// AsLocal gives a stack the provider under the name "local", with no retries.
func (p *Provider) AsLocal(t testing.TB) func(*server.Settings) {
	return WithProviders(t, Object{"local": Object{"base_url": p.URL, "retries": 0}})
}

// Local is the settings of a collection that such a provider embeds.
const Local = `{"embedding": {"provider": "local", "model": "small"}}`
