package sdk_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// completion is what a model says to one request.
type completion struct {
	// name is what the test knows the request by.
	name string
	text string
	// calls are each a tool's name and an order's id.
	calls [][2]string
	// status, if set, is the answer to the first request. With stall, the first request gets half the text and then nothing.
	status int
	stall  bool
}

// model is an OpenAI-compatible endpoint that streams chat completions. It picks its completion by what the conversation
// holds, never by how many requests it has had, so a request that is repeated shows in its log.
type model struct {
	URL string

	mu     sync.Mutex
	log    []string
	bodies map[string]string
}

func newModel(t *testing.T, script func(said string, toolResults int) completion) *model {
	m := &model{bodies: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Stream   bool
			Messages []struct {
				Role    string          `json:"role"`
				Content json.RawMessage `json:"content"`
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || !request.Stream || r.URL.Path != "/v1/chat/completions" {
			t.Errorf("the model got %s, with stream %v: %v", r.URL.Path, request.Stream, err)
			return
		}
		said, toolResults := "", 0
		for _, message := range request.Messages {
			switch message.Role {
			case "user":
				said, toolResults = string(message.Content), 0
			case "tool":
				toolResults++
			}
		}
		answer := script(said, toolResults)
		body, _ := json.Marshal(request.Messages)
		m.mu.Lock()
		first := m.bodies[answer.name] == ""
		m.log, m.bodies[answer.name] = append(m.log, answer.name), string(body)
		m.mu.Unlock()
		answer.send(w, r, first)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	m.URL = server.URL + "/v1"
	return m
}

func (a completion) send(w http.ResponseWriter, r *http.Request, first bool) {
	if first && a.status != 0 {
		http.Error(w, `{"error": {"message": "busy"}}`, a.status)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(choices []Object, usage any) {
		text, _ := json.Marshal(Object{"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1798761600, "model": "small", "choices": choices, "usage": usage})
		fmt.Fprintf(w, "data: %s\n\n", text)
		_ = http.NewResponseController(w).Flush()
	}
	delta := func(delta Object, finish any) {
		send([]Object{{"index": 0, "delta": delta, "finish_reason": finish}}, nil)
	}
	words, finish := strings.SplitAfter(a.text, " "), "stop"
	for i, word := range words {
		if first && a.stall && i == len(words)/2 {
			<-r.Context().Done()
			return
		}
		delta(Object{"role": "assistant", "content": word}, nil)
	}
	for i, call := range a.calls {
		// Some endpoints number their calls from 0 in every answer, so an id is no key for a step.
		function := Object{"name": call[0], "arguments": fmt.Sprintf(`{"order_id": %q}`, call[1])}
		delta(Object{"tool_calls": []Object{{"index": i, "id": fmt.Sprint("call_", i), "type": "function", "function": function}}}, nil)
		finish = "tool_calls"
	}
	delta(Object{}, finish)
	send([]Object{}, Object{"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110})
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// requests returns the names of the requests so far.
func (m *model) requests() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.log, " ")
}

// messages returns those of the last request of a name, as JSON.
func (m *model) messages(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bodies[name]
}
