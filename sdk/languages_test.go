package sdk_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

const journalFolder = "sdk/testdata/journal"

var goJournalWorker = sync.OnceValues(func() (string, error) { return Build(journalFolder) })

// eachJournalWorker runs a test once for each way to write a handler, with the command that starts its worker.
func eachJournalWorker(t *testing.T, test func(t *testing.T, command func(env []string) *exec.Cmd)) {
	t.Parallel()
	TrackCalls(t)
	python := func(style string) func(*testing.T, []string) *exec.Cmd {
		return func(t *testing.T, env []string) *exec.Cmd {
			return Python(t, env, Root(journalFolder, "scenarios.py"), style)
		}
	}
	for language, command := range map[string]func(*testing.T, []string) *exec.Cmd{
		"go": func(t *testing.T, env []string) *exec.Cmd {
			binary, err := goJournalWorker()
			Check(t, err)
			return Command(env, binary)
		},
		"python-sync":  python("sync"),
		"python-async": python("async"),
		"typescript": func(t *testing.T, env []string) *exec.Cmd {
			NodeProject(t, journalFolder)
			return Node(t, env, filepath.Join(journalFolder, "scenarios.mjs"))
		},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			test(t, func(env []string) *exec.Cmd { return command(t, env) })
		})
	}
}

// leaseCall is a worker's call to the server, as a tap sees it.
type leaseCall struct {
	path, runID string
	// answer is nil until the server has given it.
	answer []byte
}

// tap returns the URL of a proxy that tells of each call on a run's lease, before it is passed on and when it has been answered.
func tap(t *testing.T, target string, observe func(leaseCall)) string {
	forward := forwarder(t, target)
	runOf := func(body []byte) string {
		var ref struct {
			Token string `json:"lease_token"`
		}
		_ = json.Unmarshal(body, &ref)
		runID, _, _ := strings.Cut(ref.Token, ".")
		return runID
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		call := leaseCall{path: r.URL.Path, runID: runOf(body)}
		if call.runID != "" {
			observe(call)
		}
		answer := httptest.NewRecorder()
		Forward(forward, answer, r)
		if call.answer = append([]byte{}, answer.Body.Bytes()...); call.runID == "" {
			call.runID = runOf(call.answer)
		}
		if call.runID != "" {
			observe(call)
		}
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.WriteHeader(answer.Code)
		_, _ = w.Write(call.answer)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// effectLog is the file in which a handler notes what it does.
type effectLog string

func newEffectLog(t *testing.T) effectLog {
	path := filepath.Join(t.TempDir(), "log")
	Check(t, os.WriteFile(path, nil, 0o644))
	return effectLog(path)
}

func (l effectLog) note(line string) error {
	file, err := os.OpenFile(string(l), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(line + "\n")
	return err
}

func (l effectLog) lines() []string {
	text, _ := os.ReadFile(string(l))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// awaitHandler returns once a worker has registered a handler.
func awaitHandler(c Client, worker *Process, name string) {
	c.T.Helper()
	Eventually(c.T, "the worker serves "+name, func() bool {
		if !worker.Alive() {
			c.T.Fatal("the worker has ended")
		}
		return c.Do("GET /v1/handlers/"+name, nil).Status == http.StatusOK
	})
}
