package server_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// statuses gives the statuses of the exchanges as they come.
func statuses(exchanges ...Exchange) <-chan int {
	all := make(chan int, len(exchanges))
	for _, x := range exchanges {
		go func() { all <- <-x.Status }()
	}
	return all
}

// leaseCall sends a step of that size on a lease that does not exist. The refusal shows that the call was served.
func leaseCall(c Client, size int) {
	c.T.Helper()
	c.Do("POST /v1/leases/checkpoint", Object{"lease_token": "run_a.b", "key": "k", "value": strings.Repeat("x", size)}).Refused(404, "not_found", "no such lease")
}

func TestSlowBodiesTakeOnlyTheirTenantsShare(t *testing.T) {
	t.Parallel()
	s := New(t)
	rival := s.As("rival", "admin", "*")
	refuses := func(count int, routes ...string) {
		var slow []Exchange
		for _, route := range routes {
			slow = append(slow, s.Trickle(route))
		}
		for answers := statuses(slow...); count > 0; count-- {
			Equal(t, Receive(t, answers), 503)
		}
	}
	refuses(2, "POST /v1/runs", "POST /v1/runs", "POST /v1/runs", "POST /mcp", "POST /mcp", "POST /mcp/legacy")
	leaseCall(s.Client, 100_000)
	refuses(2, "POST /v1/leases/checkpoint", "POST /v1/leases/journal", "POST /v1/leases/complete")

	large := strings.Repeat("x", 100_000)
	rival.Start("echo", Object{"text": large})
	Equal(t, rival.Tool("tenure_start_run_v1", Object{"handler": "echo", "input": large}).Raw("isError"), "")
	leaseCall(rival, 100_000)
	s.Start("echo", 1)
	s.With("").Do("GET /health", large).Refused(413, "too_large", "65536")
}

func TestUnreadAnswersTakeOnlyTheirTenantsShare(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Limits.AnswerMemory = 1 << 20 })
	rival, large := s.As("rival", "admin", "*"), Object{"text": strings.Repeat("x", 200_000)}
	mine, theirs := s.Start("echo", large), rival.Start("echo", large)
	// The answer must be larger than the kernel's buffers.
	huge := s.Start("echo", 1)
	_, err := s.DB.Exec(t.Context(), `UPDATE runs SET input = to_json(repeat('x', 7000000)) WHERE id = $1`, huge)
	Check(t, err)
	_, err = s.DB.Exec(t.Context(), `UPDATE runs SET status = 'succeeded', ended_at = now(), result = input WHERE id = $1`, mine)
	Check(t, err)
	unread := []Exchange{s.Begin("GET /v1/runs/"+huge, 0), s.Begin("GET /v1/runs/"+huge, 0)}
	for _, x := range unread {
		Equal(t, Receive(t, x.Status), 200)
	}

	s.Do("GET /v1/runs/"+mine, nil).Refused(503, "unavailable", "share", "large answers")
	s.MCP("tools/call", Object{"name": "tenure_get_run_v1", "arguments": Object{"run_id": mine}}).Want(503)
	s.MCP("tasks/get", Object{"taskId": mine}).Want(503)
	rival.Run(theirs)
	s.Do("GET /v1/runs", nil).Want(200)
	s.Start("echo", large) // A start is not refused once it has happened.

	unread[0].Close()
	Eventually(t, "the answer has room", func() bool { return s.Do("GET /v1/runs/"+mine, nil).Status == 200 })
}

func TestOpenRequestsTakeOnlyTheirTenantsShare(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Limits.OpenRequests = 8 })
	run := s.Start("echo", 1)
	for _, want := range []int{200, 200, 200, 200, 503} {
		Equal(t, Receive(t, s.Begin("GET /v1/runs/"+run+"/history", 0, "Accept", "text/event-stream").Status), want)
	}
	s.Do("GET /v1/runs", nil).Refused(503, "unavailable", "share", "open requests")
	leaseCall(s.Client, 1)
	s.As("rival", "admin", "*").Start("echo", 1)
	s.Do("GET /ready", nil).Want(200)
}

func TestStalledUploadsTakeOnlyTheirTenantsShare(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Limits.BufferMemory = 1 << 20 })
	const route = "PUT /v1/buckets/files/object?key="
	half := make([]byte, 128<<10)
	var uploads []Exchange
	for i := range 4 {
		uploads = append(uploads, s.Begin(fmt.Sprint(route, i), 2*len(half)))
		_, err := uploads[i].Write(half[:65<<10])
		Check(t, err)
	}
	begun := func() (n int) {
		Check(t, s.DB.QueryRow(t.Context(), `SELECT count(*) FROM loose_blobs`).Scan(&n))
		return n
	}
	Eventually(t, "two uploads have begun", func() bool { return begun() >= 2 })
	s.As("rival", "admin", "*").Do(route+"large", make([]byte, 1<<20)).Want(200)
	s.Do(route+"small", "a few bytes").Want(200)
	Equal(t, begun(), 2)

	for _, x := range uploads {
		go func() { _, _ = x.Write(make([]byte, 2*len(half)-65<<10)) }()
	}
	for _, x := range uploads {
		Equal(t, Receive(t, x.Status), 200)
	}
}

func TestUnreadExportsTakeOnlyTheirTenantsShare(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Do("POST /v1/canonical/transactions", Object{"documents": []Object{{"type": "t", "id": "a", "data": 1}}}).Want(200)
	// The export must be larger than the kernel's buffers.
	_, err := s.DB.Exec(t.Context(), `UPDATE canonical_revisions SET data = to_json(repeat('x', 7000000))`)
	Check(t, err)
	export := func() Exchange { return s.Begin("POST /v1/canonical/export", 0) }
	for range 4 {
		Equal(t, Receive(t, export().Status), 200)
	}
	waiting := statuses(export(), s.Begin("POST /v1/canonical/restore", 0))
	Equal(t, []int{Receive(t, waiting), Receive(t, waiting)}, []int{503, 503})

	rival := s.As("rival", "admin", "*")
	rival.Do("POST /v1/canonical/restore", rival.Do("POST /v1/canonical/export", nil).Want(200).Body).Want(200)
}
