package server_test

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/op"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func TestForeignPagesAreRefusedAndAllowedOnesGetCORS(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Origins = []string{"https://app.example"} })
	s.MCP("tools/list", nil, "Origin", "https://evil.example").Refused(403, "forbidden", "--allow-origin")
	s.MCP("tools/list", nil, "Origin", "http://evil.example", "Host", "evil.example").Refused(403, "forbidden", "Origin")
	s.MCP("tools/list", nil, "Origin", "null").Want(403)
	s.MCP("tools/list", nil, "Origin", s.URL).Want(200)
	s.MCP("tools/list", nil, "Host", "tenure.example").Want(200)

	preflight := s.With("").Do("OPTIONS /v1/runs", nil,
		"Origin", "https://app.example", "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization,idempotency-key").Want(204)
	Equal(t, preflight.Header.Get("Access-Control-Allow-Headers"), "authorization,idempotency-key")
	refused := s.With("").Do("GET /v1/runs", nil, "Origin", "https://app.example").Want(401)
	Equal(t, refused.Header.Get("Access-Control-Allow-Origin"), "https://app.example")
	Contains(t, refused.Header.Get("Access-Control-Expose-Headers"), "X-Request-Id", "Retry-After")

	s.Settings.Hosts = []string{"tenure.example"}
	named := s.Frontend()
	named.MCP("tools/list", nil, "Host", "Tenure.example:8443", "Origin", "https://tenure.example:8443").Want(200)
	named.MCP("tools/list", nil, "Host", "evil.example").Refused(403, "forbidden", "--allow-host")
	named.Do("GET /health", nil).Want(200)
}

func TestRatesBoundTenantsSubjectsAndOperationsOnBothSurfaces(t *testing.T) {
	t.Parallel()
	// Each bucket holds one call, and takes 1,000 s to fill.
	const slow = 0.001
	s := New(t, func(s *server.Settings) {
		s.Rates = op.Rates{Subject: slow, Operations: map[string]float64{"start_run": slow}}
	})
	s.Start("echo", 1)
	refused := s.Do("GET /v1/runs", nil)
	refused.Refused(429, "rate_limited", `subject "admin"`)
	Equal(t, len(refused.Header.Get("Retry-After")) >= 3, true)
	for _, overMCP := range []Response{s.Tool("tenure_whoami_v1", nil), s.MCP("tools/list", nil), s.MCP("tasks/get", Object{"taskId": "x"})} {
		Equal(t, overMCP.Want(429).Text("error.data.code"), "rate_limited")
		Equal(t, overMCP.Header.Get("Retry-After") != "", true)
	}
	s.Do("POST /v1/leases/heartbeat", Object{"lease_token": "x"}).Want(404)
	colleague := s.As("acme", "colleague", "*")
	colleague.Do("POST /v1/runs", Object{"handler": "echo"}).Refused(429, "rate_limited", "start_run")
	colleague.Do("GET /v1/runs", nil).Want(200)
	s.As("other", "admin", "*").Start("echo", 1)

	s.Settings.Rates = op.Rates{Tenant: slow}
	another := s.Frontend()
	another.Do("GET /v1/runs", nil).Want(200)
	colleague.At(another.URL).Do("GET /v1/runs", nil).Refused(429, "rate_limited", `tenant "acme"`)
}

// stall sends the start of a request and no more, and returns what reads the status of its answer, or 0 if there is none.
func stall(c Client, head string) func() int {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.URL, "http://"))
	Check(c.T, err)
	c.T.Cleanup(func() { conn.Close() })
	Check(c.T, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = fmt.Fprintf(conn, "POST /v1/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\n%s", c.Key, head)
	Check(c.T, err)
	return func() int {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.T.Fatal("the server kept a stalled connection")
		}
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
}

func TestStalledClientsAreCutOffWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	s := New(t)
	large := "Content-Length: 8000000\r\n\r\n" + strings.Repeat(" ", 70_000)
	headers, small := stall(s.Client, "X-Unfinished: "), stall(s.Client, "Content-Length: 100\r\n\r\n{")
	stranger, oversized := stall(s.With("tnr_wrong"), "Content-Length: 100\r\n\r\n{"), stall(s.Client, "Content-Length: 9000000\r\n\r\n{")
	var hogs []func() int
	for range 10 {
		hogs = append(hogs, stall(s.Client, large))
	}
	s.Start("echo", 1)
	Equal(t, []int{headers(), small(), stranger(), oversized()}, []int{0, 408, 401, 413})
	statuses := map[int]int{}
	for _, hog := range hogs {
		statuses[hog()]++
	}
	Equal(t, statuses[408]+statuses[503], 10)
	Equal(t, statuses[503] > 0, true)
	s.Start("echo", `"`+strings.Repeat("x", 1<<20)+`"`)
}
