package server_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// owned is the resources of one tenant, as the arguments that name them.
type owned struct {
	Client
	// byName is for any operation that requires an argument of that name, and byOperation overrides it.
	byName      Object
	byOperation map[string]Object
}

func newTenant(s *Stack, name string) Client {
	return s.As(name, "admin", "*", "procedure_evaluate:default")
}

// own gives a new tenant one resource of every kind. Whatever has a name is called "mine".
func own(s *Stack, tenant string) owned {
	c := newTenant(s, tenant)
	post := func(route string, body any) Response {
		response := c.Do("POST /v1/"+route, body)
		if response.Status >= 300 {
			s.T.Fatalf("%s: %s", route, response.Body)
		}
		return response
	}
	c.Do("PUT /v1/handlers/mine", Object{"mcp": true}).Want(200)
	run := c.Start("mine", Object{"a": "secret"})
	c.Do("PUT /v1/schedules/mine", Object{"handler": "mine", "cron": "@daily", "input": "a secret", "overlap": "allow"}).Want(200)

	policy := Object{
		"id": "mine", "algorithm": "anytime_betting_v1", "evaluator_id": "admin", "evaluation_contract": "c", "qualification_trials": 50, "family_size": 2,
		"confidence_delta": 0.05, "min_improvement": 0, "min_candidate_utility": 0, "max_cost_units": 9, "max_latency_ms": 9, "max_failure_streak": 3,
	}
	context := Object{"id": "mine", "task": "t", "baseline_revision": "v1", "evaluation_contract": "c"}
	submission := func(id string) Object {
		return Object{
			"case_id": id, "evidence_ref": id, "phase": "Qualification", "policy_id": "mine", "context_id": "mine", "baseline_revision": "v1",
			"status": "complete", "baseline_utility": 0, "candidate_utility": 1, "candidate_cost_units": 1, "candidate_latency_ms": 1,
		}
	}
	post("ledger/policies", policy)
	post("ledger/contexts", context)
	post("ledger/procedures", Object{"id": "mine", "policy_id": "mine", "context_id": "mine", "instructions": "A secret.", "source_refs": []string{"s"}})
	post("ledger/admissions", Object{"procedure_id": "mine", "submission": submission("mine")})

	edges := []Object{{"source": "mine", "target": "next", "type": "cites"}}
	collection := c.Collection("mine", Hashing)
	collection.Write(Object{"id": "mine", "text": "a secret"}, Object{"id": "next", "text": "another secret"})
	collection.Post("edges", Object{"edges": edges}).Want(200)
	c.Do("PUT /v1/buckets/mine/object?key=mine", "a secret").Want(200)

	post("canonical/transactions", Object{
		"documents": []Object{{"type": "mine", "id": "mine", "data": "a secret"}},
		"outbox":    []Object{{"topic": "mine", "key": "a", "payload": 1}, {"topic": "mine", "key": "b", "payload": 2}, {"topic": "mine", "key": "c", "payload": 3}},
	})
	events := post("canonical/outbox/lease", Object{"topic": "mine", "limit": 2, "lease_seconds": 3600})
	event := func(i string) Object {
		return Object{"id": events.Text("items." + i + ".id"), "lease_token": events.Text("items." + i + ".lease_token")}
	}
	post("canonical/outbox/ack", event("1"))

	var traces Response
	Eventually(s.T, "a trace is stored", func() bool {
		traces = c.Do("GET /v1/traces?operation=start_run", nil).Want(200)
		return traces.Raw("items.0") != ""
	})

	query := Object{"query": "secret"}
	return owned{c, Object{
		"id": "mine", "handler": "mine", "run_id": run, "policy_id": "mine", "context_id": "mine", "procedure_id": "mine", "case_id": "mine",
		"submission": submission("new"), "submissions": []Object{submission("new")},
		"collection": "mine", "ids": []string{"mine"}, "start": []string{"mine"}, "edges": edges, "records": []Object{{"id": "mine", "text": "new"}},
		"schedule": "mine", "bucket": "mine", "key": "mine", "type": "mine", "topic": "mine", "trace_id": traces.Text("items.0.trace_id"),
		"provider": "local", "model": "small",
	}, map[string]Object{
		"register_policy": policy, "register_context": context, "propose_procedure": {"id": "new"},
		"search_records": query, "build_context": query, "build_prompt": query, "delete_records": {"ids": []string{"mine"}},
		"evaluate_retrieval": {"queries": []Object{{"id": "q", "query": "secret", "judgements": Object{"mine": 1}}}},
		"put_collection":     {"embedding": Object{"provider": "builtin", "model": "hashing"}},
		"put_schedule":       {"cron": "@hourly"},
		"qualify_provider":   {"chat_model": "small"},
		"commit_transaction": {"documents": []Object{{"type": "mine", "id": "mine", "data": "new"}}},
		"renew_outbox_event": event("0"), "ack_outbox_event": event("0"), "nack_outbox_event": event("0"), "replay_outbox_event": {"id": event("1")["id"]},
	}}
}

func (o owned) arguments(e tool) Object {
	arguments := e.input.sample(e.input.Defs).(Object)
	for name := range arguments {
		if value, known := o.byName[name]; known {
			arguments[name] = value
		}
	}
	maps.Copy(arguments, o.byOperation[e.ID])
	return arguments
}

// rows returns every row of the database as text. Traces and the pulse are left out, since they are written in the background.
func rows(s *Stack) []string {
	texts := func(sql string) []string {
		found, _ := s.DB.Query(s.T.Context(), sql)
		values, err := pgx.CollectRows(found, pgx.RowTo[string])
		Check(s.T, err)
		return values
	}
	return texts(strings.Join(texts(`
		SELECT format('SELECT %L || t::text FROM %I t', tablename, tablename) FROM pg_tables
		WHERE schemaname = current_schema() AND tablename NOT IN ('traces', 'pulse')`), " UNION ALL "))
}

// generated matches what differs between two equal answers: times and random ids.
var generated = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|\b[a-z]+_[0-9a-zA-Z]{20,}|\b[0-9a-f]{32,}\b`)

// Another tenant, with every grant, calls each tool on both surfaces with arguments that name the first tenant's
// resources. It must get the answer that it gets from an installation where the first tenant does not exist.
func TestAnotherTenantSeesAndChangesNothing(t *testing.T) {
	t.Parallel()
	provider := NewProvider(t).AsLocal(t)
	shared, empty := New(t, provider), New(t, provider)
	var owner owned
	for i, e := range tools(t, shared.Client) {
		if owner.Key == "" {
			owner = own(shared, fmt.Sprint("owner-", i))
		}
		arguments, before := owner.arguments(e), rows(shared)
		for surface, call := range map[string]func(Client) Response{
			"rest": func(c Client) Response { return e.overREST(c, arguments) },
			"mcp":  func(c Client) Response { return c.Tool(e.MCP.Tool, arguments) },
		} {
			answer := func(s *Stack) string {
				response := call(newTenant(s, fmt.Sprint("other-", surface, i)))
				return fmt.Sprint(response.Status, " ", generated.ReplaceAllString(string(response.Body), "*"))
			}
			if got, want := answer(shared), answer(empty); got != want {
				t.Errorf("%s over %s tells another tenant of the first:\ngot  %s\nwant %s", e.ID, surface, got, want)
			}
		}

		added := map[string]bool{}
		for _, row := range rows(shared) {
			added[row] = true
		}
		for _, row := range before {
			if !added[row] {
				t.Errorf("%s by another tenant changed or deleted %s", e.ID, row)
			}
			delete(added, row)
		}
		for row := range added {
			if slices.ContainsFunc([]string{"owner-", owner.byName["run_id"].(string)}, func(name string) bool { return strings.Contains(row, name) }) {
				t.Errorf("%s by another tenant added %s", e.ID, row)
			}
		}

		// The same call works for the owner, so the arguments did name something real.
		if response := e.overREST(owner.Client, arguments); response.Status >= 300 {
			t.Errorf("%s fails for the owner, so own must give it better arguments than %v: %s", e.ID, arguments, response.Body)
		}
		if e.Idempotency != "read" {
			owner = owned{} // The call may have used up a resource.
		}
	}
}
