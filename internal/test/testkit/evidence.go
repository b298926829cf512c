package testkit

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
)

// RecordCallsVariable names the environment variable that "make evidence" sets to a file. Each test
// that passes then appends a line, its name and the operations that it called, and is not checked.
const RecordCallsVariable = "TENURE_TEST_RECORD_CALLS"

// tracked holds a *sync.Map of operation ids for each top-level test that is running, by the test's name.
var tracked sync.Map

// TrackCalls notes which operations a test and its subtests call with success. If the catalog
// cites the test for an operation that it did not call, the test fails as it ends.
//
// New calls it, so only a test that makes all its stacks in subtests needs to.
func TrackCalls(t testing.TB) {
	t.Helper()
	if _, isTest := t.(*testing.T); !isTest {
		return
	}
	name := topLevelName(t)
	if name != t.Name() {
		if callsOf(t) == nil && len(citedFor(name)) > 0 {
			t.Errorf("the catalog cites %s, so it must call TrackCalls(t) before its subtests", name)
		}
		return
	}
	calls := new(sync.Map)
	if _, already := tracked.LoadOrStore(name, calls); already {
		return
	}
	t.Cleanup(func() {
		tracked.Delete(name)
		if t.Failed() || someSubtestsLeftOut() {
			return
		}
		var called []string
		for id := range calls.Range {
			called = append(called, id.(string))
		}
		if file := os.Getenv(RecordCallsVariable); file != "" {
			Check(t, appendLine(file, name+" "+strings.Join(called, " ")))
			return
		}
		for _, id := range citedFor(name) {
			if !slices.Contains(called, id) {
				t.Errorf(`the catalog cites this test for %s, which it never called with success: call it, or run "make evidence"`, id)
			}
		}
	})
}

func topLevelName(t testing.TB) string {
	name, _, _ := strings.Cut(t.Name(), "/")
	return name
}

// callsOf returns nil for a test that is not tracked.
func callsOf(t testing.TB) *sync.Map {
	value, _ := tracked.Load(topLevelName(t))
	calls, _ := value.(*sync.Map)
	return calls
}

func someSubtestsLeftOut() bool {
	return strings.Contains(flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String(), "/")
}

// citedFor lists the operations for which the catalog cites a test.
func citedFor(test string) []string {
	evidence := contract.Evidence()
	maps.DeleteFunc(evidence, func(_ string, tests []string) bool { return !slices.Contains(tests, test) })
	return slices.Sorted(maps.Keys(evidence))
}

// appendLine uses one write, since the test binaries of several packages share the file.
func appendLine(file, line string) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(line + "\n")
	return err
}

// observeCalls notes the calls that a server in this process serves, from any client and on any surface.
func observeCalls(t testing.TB) op.Observer {
	calls := callsOf(t)
	return func(ctx context.Context, o *op.Operation) (context.Context, func(op.Outcome)) {
		return ctx, func(outcome op.Outcome) {
			if calls != nil && outcome.Problem == nil && !outcome.Call.Idle {
				calls.Store(o.ID, true)
			}
		}
	}
}

// noteResponse notes a Client's call by its route, since a server in another process cannot be observed.
func noteResponse(t testing.TB, request *http.Request, status int) {
	calls := callsOf(t)
	if calls == nil || status >= 300 || status == http.StatusNoContent {
		return
	}
	for _, r := range routes() {
		if r.pattern.MatchString(request.Method + " " + request.URL.EscapedPath()) {
			calls.Store(r.operation, true)
			return
		}
	}
}

type route struct {
	operation string
	pattern   *regexp.Regexp
}

// routes lists the catalog's routes. Those with fewer parameters come first, since a literal segment wins over a parameter.
var routes = sync.OnceValue(func() (all []route) {
	var catalog struct {
		Operations []struct {
			ID   string
			REST struct{ Method, Path string }
		}
	}
	text, err := os.ReadFile(Root("contracts", "public-sdk-surface.json"))
	if err == nil {
		err = json.Unmarshal(text, &catalog)
	}
	if err != nil {
		panic(fmt.Errorf("reading the catalog: %w", err))
	}
	parameter := regexp.MustCompile(`\{\w+\}`)
	for _, o := range catalog.Operations {
		all = append(all, route{o.ID, regexp.MustCompile("^" + o.REST.Method + " " + parameter.ReplaceAllString(o.REST.Path, "([^/]+)") + "$")})
	}
	slices.SortStableFunc(all, func(a, b route) int { return a.pattern.NumSubexp() - b.pattern.NumSubexp() })
	return all
})
