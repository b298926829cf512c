package runs_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestRevokedKeysOpenPollIsGivenNoRun(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	// A start on the poll's own frontend is leased eagerly, and one on another comes through Temporal.
	for handler, starter := range map[string]Client{"eager": s.Client, "queued": s.Frontend()} {
		s.Do("PUT /v1/handlers/"+handler, Object{}).Want(200)
		worker := s.As("acme", "w", "run_work")
		answer := worker.Poll(handler)
		s.Revoke(worker)
		id := starter.Start(handler, "1")
		Equal(t, answer().Want(200).Raw("leases"), "[]")
		Equal(t, s.Lease(handler).Text("run_id"), id)
		Equal(t, s.History(id), "created attempt_started")
	}
}

// follow opens a run's "history" or its "stream" as server-sent events.
func follow(c Client, id, what string) io.Reader {
	request, err := http.NewRequestWithContext(c.T.Context(), http.MethodGet, c.URL+"/v1/runs/"+id+"/"+what, nil)
	Check(c.T, err)
	request.Header = http.Header{"Authorization": {"Bearer " + c.Key}, "Accept": {"text/event-stream"}}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // It ends with the test's context.
	Check(c.T, err)
	Equal(c.T, response.StatusCode, 200)
	return response.Body
}

func TestRevokedKeysOpenStreamAndWaitAreShownNothingMore(t *testing.T) {
	t.Parallel()
	s := New(t)
	id, reader := s.Start("echo", nil), s.As("acme", "r", "run_read")
	stream, waited := follow(reader, id, "history"), make(chan int)
	go func() {
		r, _ := reader.Try("GET /v1/runs/"+id+"?wait_seconds=60", nil)
		waited <- r.Status
	}()
	s.Revoke(reader)
	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	shown, _ := io.ReadAll(stream)
	Equal(t, strings.Contains(string(shown), "cancel"), false)
	Equal(t, Receive(t, waited), 401)
}

func TestWriteShowsARunsContentOnlyToWhoMayReadIt(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	starter := s.As("acme", "ann", "run_start", "run_cancel")
	id := starter.Start("echo", `"a secret"`)
	s.Ended(id, "succeeded")
	for c, want := range map[Client]string{
		starter:                           `"a secret" "a secret" false`,
		s.As("acme", "ann", "run_cancel"): `"a secret" "a secret" false`,
		s.As("acme", "bob", "run_cancel", "run_read"):  `"a secret" "a secret" false`,
		s.As("acme", "bob", "run_cancel", "run_start"): `null null true`,
	} {
		run := c.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
		Equal(t, run.Raw("input")+" "+run.Raw("result")+" "+run.Raw("redacted"), want)
		tool := c.Tool("tenure_cancel_run_v1", Object{"run_id": id}).Want(200)
		Equal(t, strings.Contains(string(tool.Body), "a secret"), strings.Contains(want, "a secret"))
	}
}

func TestJobsCapabilityShowsOnlyItsSubjectsOwnDocuments(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Collection("notes", nil)
	ann, bob := s.As("acme", "ann", "records_write"), s.As("acme", "bob", "records_write")
	id := ann.Do("POST /v1/collections/notes/ingest-text", Object{"document_id": "d", "text": "a secret"}).Want(202).Text("id")
	Contains(t, ann.Run(id).Raw("input"), "a secret")
	Contains(t, s.As("acme", "cy", "records_write", "run_read").Run(id).Raw("input"), "a secret")
	for _, route := range []string{"/history", "/checkpoints", "/artifacts"} {
		ann.Do("GET /v1/runs/"+id+route, nil).Want(200)
		bob.Do("GET /v1/runs/"+id+route, nil).Refused(403, "forbidden", "run_read")
	}
	for _, run := range []Response{bob.Run(id), bob.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)} {
		Equal(t, run.Raw("input")+" "+run.Raw("redacted"), "null true")
	}
}
