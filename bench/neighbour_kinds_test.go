package bench

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

// Each function here starts one kind of bad neighbour of BenchmarkNeighbours, and returns.

func (n *neighbour) encode(v any) string {
	text, err := json.Marshal(v)
	Check(n.T, err)
	return string(text)
}

// startWith has clients start runs of a handler with that schema. If the schema is refused, they register it again and again instead.
func (n *neighbour) startWith(clients int, handler string, schema Object, input string) {
	route, registration := "PUT /v1/handlers/"+handler, n.encode(Object{"input_schema": schema})
	if n.Do(route, registration).Status != 200 {
		n.repeat(clients, route, registration)
		return
	}
	n.repeat(clients, "POST /v1/runs", `{"handler":"`+handler+`","input":`+input+`}`)
}

func definition(i int) Object { return Object{"$ref": fmt.Sprint("#/$defs/d", i)} }

// exponentialSchemas checks inputs against schemas that have 2³⁰ paths.
func exponentialSchemas(n *neighbour) {
	const depth = 30
	for keyword, input := range map[string]string{"allOf": `"x"`, "anyOf": `1`} {
		definitions := Object{fmt.Sprint("d", depth): Object{"type": "string"}}
		for i := range depth {
			definitions[fmt.Sprint("d", i)] = Object{keyword: []Object{definition(i + 1), definition(i + 1)}}
		}
		n.startWith(12, strings.ToLower(keyword), Object{"$defs": definitions, "$ref": "#/$defs/d0"}, input)
	}
}

// deepSchemas checks an array that is nested 125 deep against a schema that takes 6,380 steps for each level.
func deepSchemas(n *neighbour) {
	const links, nots, depth = 58, 110, 125
	definitions := Object{fmt.Sprint("d", links): Object{"items": definition(0)}}
	for i := range links {
		schema := definition(i + 1)
		for range nots {
			schema = Object{"not": schema}
		}
		definitions[fmt.Sprint("d", i)] = schema
	}
	n.startWith(8, "deep", Object{"$defs": definitions, "$ref": "#/$defs/d0"}, strings.Repeat("[", depth)+strings.Repeat("]", depth))
}

func wrongArray(n *neighbour) {
	n.startWith(8, "texts", Object{"type": "array", "items": Object{"type": "string"}}, "["+strings.Repeat("1,", 2_000_000)+"1]")
}

func slowUploads(n *neighbour) {
	for _, route := range slices.Repeat([]string{"POST /v1/runs", "POST /mcp", "POST /v1/leases/checkpoint"}, 8) {
		n.keep(n.Trickle(route))
	}
}

// bigFilters asks which of 3,000 records have one of 8,000 values, which none has.
func bigFilters(n *neighbour) {
	c := n.Collection("many", nil)
	for batch := range 3 {
		var records []Object
		for i := range 1000 {
			records = append(records, Object{"id": fmt.Sprint(batch, "-", i), "text": "t", "metadata": Object{"a": i}})
		}
		c.Write(records...)
	}
	var parts []Object
	for part := range 8 {
		choices := make([]int, 1000)
		for i := range choices {
			choices[i] = -1 - 1000*part - i
		}
		parts = append(parts, Object{"field": "a", "op": "in", "value": choices})
	}
	n.repeat(32, "POST "+c.Path+"/records/query", n.encode(Object{"filter": Object{"not": Object{"not": Object{"or": parts}}}}))
}

// longJobs starts more runs of an hour than the worker has slots.
func longJobs(n *neighbour) {
	for range 80 {
		n.Start("countdown", Object{"steps": 1, "step_ms": 3_600_000})
	}
}

func (n *neighbour) writeLargeDocuments() {
	for i := range 5 {
		n.Do("POST /v1/canonical/transactions", Object{"documents": []Object{{"type": "t", "id": fmt.Sprint(i), "data": strings.Repeat("x", 3_000_000)}}}).Want(200)
	}
}

func unreadExports(n *neighbour) {
	n.writeLargeDocuments()
	for range 16 {
		n.keep(n.Begin("POST /v1/canonical/export", 0))
	}
}

func unreadAnswers(n *neighbour) {
	run := n.Start("echo", Object{"text": strings.Repeat("x", 4_000_000)})
	n.Ended(run, "succeeded")
	for range 100 {
		n.keep(n.Begin("GET /v1/runs/"+run, 0))
	}
}

// unserved starts a run that no worker takes.
func (n *neighbour) unserved() string {
	n.Do("PUT /v1/handlers/unserved", Object{"lease_seconds": 600}).Want(200)
	return n.Start("unserved", nil)
}

func idleFollowers(n *neighbour) {
	run := n.unserved()
	for range 500 {
		n.keep(n.Begin("GET /v1/runs/"+run+"/history", 0, "Accept", "text/event-stream"))
	}
}

// progressFlood reports progress on one lease up to 640 times a second, with 64 messages so that reports differ.
func progressFlood(n *neighbour) {
	n.unserved()
	token := n.Lease("unserved").Text("lease_token")
	for i := range 64 {
		progress := Object{"fraction": 0.5, "message": fmt.Sprint(i, strings.Repeat("x", 1000))}
		n.repeat(1, "POST /v1/leases/heartbeat", n.encode(Object{"lease_token": token, "progress": progress}))
	}
}

// amplifiedIngest asks for 500 chunks that each have 60 KB of metadata.
func amplifiedIngest(n *neighbour) {
	document := Object{"document_id": "d", "text": strings.Repeat("hello big world ", 500), "chunk_size": 16, "metadata": Object{"m": strings.Repeat("x", 60_000)}}
	n.repeat(8, "POST "+n.Collection("notes", nil).Path+"/ingest-text", n.encode(document))
}

// childTree starts a run that has ten children like itself.
func childTree(n *neighbour) {
	n.ServeWith(tenure.Worker{Concurrency: 16}, tenure.NewHandler("tree", tenure.Options{}, func(ctx *tenure.Context, _ int) (int, error) {
		results, err := tenure.Children[int](ctx, "children", "tree", make([]int, 10))
		return len(results), err
	}))
	n.Start("tree", 0)
}
