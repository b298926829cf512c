//go:build conformance

package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// TestMain doubles as a frontend with the fixtures, so that no other build contains them.
func TestMain(m *testing.M) {
	if address := os.Getenv("FIXTURES_LISTEN"); address != "" {
		panic(serveFixtures(address))
	}
	Main(m)
}

func serveFixtures(address string) error {
	settings := server.DefaultSettings()
	settings.DatabaseURL, settings.MCP, settings.ExtendMCP = os.Getenv("TENURE_DATABASE_URL"), true, addFixtures
	settings.Temporal.Address, settings.Temporal.TaskQueue = os.Getenv("TENURE_TEMPORAL_ADDRESS"), os.Getenv("TENURE_TASK_QUEUE")
	srv, err := server.Open(context.Background(), settings, slog.Default())
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	return srv.Serve(context.Background(), listener)
}

const runner = "node_modules/@modelcontextprotocol/conformance/"

// scenarios returns the server scenarios that the revision scores, and those of the Tasks extension.
func scenarios(t *testing.T) (scored, tasks []string) {
	text, err := os.ReadFile(runner + "requirements/2026-07-28.yaml")
	Check(t, err)
	var required struct{ Server []string }
	Check(t, yaml.Unmarshal(text, &required))
	for _, match := range regexp.MustCompile(`scenario: (tasks-\S+)`).FindAllStringSubmatch(string(text), -1) {
		tasks = append(tasks, match[1])
	}
	return required.Server, tasks
}

type check struct{ ID, Status, ErrorMessage string }

var deadline = regexp.MustCompile(`within \d+ ?ms|timed out`)

func (c check) late() bool { return c.Status == "FAILURE" && deadline.MatchString(c.ErrorMessage) }

// runScenarios starts the runner, and returns what reads the checks of one of its scenarios.
func runScenarios(t *testing.T, url string, flags ...string) func(scenario string) []check {
	out := t.TempDir()
	result := Run(t, Command(nil, "node", append([]string{runner + "dist/index.js", "server", "--url", url, "--output-dir", out}, flags...)...))
	return func(scenario string) (checks []check) {
		files, _ := filepath.Glob(filepath.Join(out, "server-"+scenario+"-20*", "checks.json"))
		if len(files) != 1 {
			t.Fatalf("%s left %d results:\n%s%s", scenario, len(files), result.Stdout, result.Stderr)
		}
		text, err := os.ReadFile(files[0])
		Check(t, err)
		if Check(t, json.Unmarshal(text, &checks)); len(checks) == 0 {
			t.Fatalf("%s made no check", scenario)
		}
		return checks
	}
}

func TestOfficialRunnerPassesThroughAProxyToTwoProcesses(t *testing.T) {
	s := NewWorking(t)
	s.Serve(taskHandlers()...)
	addresses := []string{FreeAddress(t), FreeAddress(t)}
	for _, address := range addresses {
		Spawn(t, Command(append(s.Env(), "FIXTURES_LISTEN="+address), os.Args[0])).Await("listening")
	}
	url := RoundRobin(t, s.Key, addresses...) + "/mcp"
	all := runScenarios(t, url, "--requirements", "2026-07-28")

	// The runner's exit code leaves the extension out, so each scenario's checks are read.
	scored, tasks := scenarios(t)
	Equal(t, []int{len(scored), len(tasks)}, []int{37, 10})
	totals := map[string]int{}
	for _, scenario := range append(scored, tasks...) {
		checks := all(scenario)
		// The runner gives a task a few seconds, which a busy machine may miss. Nothing else gets another try.
		for try := 1; try < 4 && slices.ContainsFunc(checks, check.late); try++ {
			t.Logf("%s missed a deadline of the runner's, and is run again", scenario)
			checks = runScenarios(t, url, "--scenario", scenario, "--spec-version", "2026-07-28", "--force")(scenario)
		}
		for _, c := range checks {
			totals[c.Status]++
			switch c.Status {
			case "FAILURE", "WARNING":
				t.Errorf("%s: %s: %s: %s", scenario, c.ID, c.Status, c.ErrorMessage)
			case "SKIPPED":
				t.Logf("%s: the runner skipped %s", scenario, c.ID)
			}
		}
	}
	t.Logf("%d scored and %d task scenarios, with these checks: %v", len(scored), len(tasks), totals)
}

// pair returns two processes of the product itself and a client of the proxy before them.
func pair(t *testing.T) (s *Stack, addresses []string, first *Process, proxied Client) {
	s, addresses = NewShipped(t), []string{FreeAddress(t), FreeAddress(t)}
	first, _ = s.ServeProcess(addresses[0], "--mcp-legacy", "--mcp-tools", "--ui")
	s.ServeProcess(addresses[1], "--mcp-legacy", "--mcp-tools", "--ui")
	return s, addresses, first, s.At(RoundRobin(t, "", addresses...))
}

func TestOfficialClientsCompleteAnswerAndCancelTasks(t *testing.T) {
	_, _, _, c := pair(t)
	result := Run(t, Command([]string{"TENURE_URL=" + c.URL, "TENURE_API_KEY=" + c.Key}, "node", "--test", "--test-reporter=tap", "clients.test.mjs"))
	Contains(t, result.Stdout, "# pass 2", "# fail 0")
}

func TestNoTaskIsLostAsAProcessIsRemovedAndBroughtBack(t *testing.T) {
	s, addresses, first, c := pair(t)
	var tasks sync.Map
	var made, next atomic.Int64
	var stop atomic.Bool
	var probes sync.WaitGroup
	defer probes.Wait()
	defer stop.Store(true)
	for range 4 {
		probes.Go(func() {
			for !stop.Load() && next.Load() < 2000 {
				n := next.Add(1)
				// A request that the kill cuts off is sent again, as a host would, with the same key.
				for range 10 {
					r, err := c.TryMCP(FullHost, "tools/call", Object{"name": "echo_v1", "arguments": Object{"n": n}}, "Idempotency-Key", fmt.Sprint(n))
					if id := strings.Trim(r.Raw("result.taskId"), `"`); err == nil && id != "" {
						tasks.Store(id, n)
						made.Add(1)
						break
					}
				}
				time.Sleep(40 * time.Millisecond)
			}
		})
	}
	more := func() {
		goal := made.Load() + 20
		Eventually(t, "the probes have made more tasks", func() bool { return made.Load() >= goal })
	}
	more()
	first.Kill()
	more()
	_, returned := s.ServeProcess(addresses[0])
	more()
	stop.Store(true)
	probes.Wait()

	Equal(t, made.Load(), next.Load())
	for id, n := range tasks.Range {
		Equal(t, returned.Task(id.(string), "completed").Raw("result.result.structuredContent.n"), fmt.Sprint(n))
	}
	var stored int64
	Check(t, s.DB.QueryRow(t.Context(), `SELECT count(*) FROM runs`).Scan(&stored))
	Equal(t, stored, made.Load())
}
