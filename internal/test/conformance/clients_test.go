//go:build conformance

package conformance

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

func envOf(c Client) []string { return []string{"TENURE_URL=" + c.URL, "TENURE_API_KEY=" + c.Key} }

func awaitHandlers(s *Stack, names ...string) {
	s.T.Helper()
	Eventually(s.T, fmt.Sprint(names, " are registered"), func() bool {
		registered := s.Do("GET /v1/handlers", nil).Each("items", "name")
		return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(registered, name) })
	})
}

// serveRefund starts the README's handler.
func serveRefund(s *Stack) *Process {
	return Spawn(s.T, Python(s.T, envOf(s.Client), Root("examples", "python", "refund.py")))
}

// This comes first and starts its clients before t.Parallel, so that they sleep while the other tests run.
func TestRunOfSeventySecondsEndsInAClientWithTheDefaultTimeout(t *testing.T) {
	s := NewWorking(t)
	s.Serve(tenure.NewHandler("slow", tenure.Options{MCP: true}, func(ctx *tenure.Context, _ struct{}) (Object, error) {
		return Object{"slept": 70}, tenure.Sleep(ctx, "nap", 70*time.Second)
	}))
	host := Spawn(t, Command(envOf(s.As("acme", "host", "run_start", "run_read")), "node", "testdata/slow_host.mjs"))
	t.Parallel()
	Equal(t, host.Wait(), 0)
	Equal(t, s.Do("GET /v1/runs", nil).Each("items", "status"), []string{"succeeded", "succeeded", "succeeded"})
}

func TestRealClientsCallHandlersOfEveryLanguageThroughAProxy(t *testing.T) {
	s, _, _, c := pair(t)
	type loose struct {
		Value  any            `json:"value"`
		Labels map[string]any `json:"labels"`
	}
	echo := func(_ *tenure.Context, in loose) (loose, error) { return in, nil }
	s.Serve(
		tenure.NewHandler("go_any", tenure.Options{MCP: true}, echo),
		tenure.NewHandler(strings.Repeat("long", 12), tenure.Options{MCP: true, Version: 2147483647}, echo),
	)
	const testdata = "internal/test/conformance/testdata"
	refunds := serveRefund(s)
	Spawn(t, Python(t, envOf(s.Client), Root(testdata, "worker.py")))
	Spawn(t, Node(t, envOf(s.Client), filepath.Join(NodeProject(t, testdata), testdata, "worker.mjs")))
	awaitHandlers(s, "refund", "add", "pydantic_tree", "pydantic_reference", "pydantic_union", "pydantic_tagged", "pydantic_loose",
		"zod_tree", "zod_union", "zod_both", "zod_loose", "zod_questions")
	host := envOf(c.With(s.NewKey("acme", "host", "run_start", "run_answer", "run_cancel")))
	host = append(host, "START_ONLY_KEY="+s.NewKey("acme", "model", "run_start"))

	t.Run("listed tools keep the rules", func(t *testing.T) { checkListedTools(t, Client{T: t, URL: s.URL, Key: s.Key}) })
	t.Run("TypeScript", func(t *testing.T) {
		result := Run(t, Command(host, "node", "--test", "--test-reporter=tap", "tools.test.mjs"))
		if !strings.Contains(result.Stdout, "# pass 20\n# fail 0") {
			t.Error(result.Stdout, result.Stderr)
		}
	})
	t.Run("FastMCP", func(t *testing.T) {
		if result := Run(t, FastMCP(t, host, "testdata/fastmcp_host.py")); result.Code != 0 {
			t.Error(result.Stdout, result.Stderr)
		}
	})
	started := s.Do("GET /v1/runs?handler=refund", nil).Each("items", "status")
	Equal(t, []int{len(started), strings.Count(refunds.Output(), "refunding")}, []int{13, 13})
}

func TestReplyReachesAnotherFrontendWhenTheCallsIsKilled(t *testing.T) {
	s, addresses := NewShipped(t), []string{FreeAddress(t), FreeAddress(t)}
	refunds := serveRefund(s)
	awaitHandlers(s, "refund")
	// The second starts only once the question is open, so the call is known to be on the first.
	first, _ := s.ServeProcess(addresses[0], "--mcp-tools")
	proxied := s.As("acme", "host", "run_start", "run_answer").At(RoundRobin(t, "", addresses...))
	host := Spawn(t, Command(envOf(proxied), "node", "testdata/interrupted_host.mjs"))
	host.Await("asked")
	s.ServeProcess(addresses[1], "--mcp-tools")
	first.Kill()

	host.Signal(syscall.SIGUSR2)
	ids := s.Do("GET /v1/runs", nil).Each("items", "id")
	Eventually(t, "the reply has answered the question", func() bool { return strings.Contains(s.History(ids[0]), "answer") })
	host.Signal(syscall.SIGHUP)
	Equal(t, host.Wait(), 0)

	Equal(t, s.Do("GET /v1/runs", nil).Each("items", "id"), ids[:1])
	Equal(t, []int{strings.Count(s.History(ids[0]), "step"), strings.Count(refunds.Output(), "refunding")}, []int{2, 1})
}
