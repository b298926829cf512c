package server_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/op"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// schema is as much of JSON Schema as it takes to make up a value that fits.
type schema struct {
	Ref                 string `json:"$ref"`
	Type                any
	Format              string
	Enum, Examples      []any
	Required            []string
	Properties          map[string]*schema
	Defs                map[string]*schema `json:"$defs"`
	Items               *schema
	AnyOf, OneOf        []*schema
	MinItems, MinLength int
	Minimum, Maximum    *float64
	ExclusiveMinimum    *float64
}

func (s *schema) sample(defs map[string]*schema) any {
	kind, _ := s.Type.(string)
	if kinds, ok := s.Type.([]any); ok {
		kind = kinds[0].(string)
	}
	switch choices := slices.Concat(s.Examples, s.Enum); {
	case s.Ref != "":
		return defs[strings.TrimPrefix(s.Ref, "#/$defs/")].sample(defs)
	case len(choices) > 0:
		return choices[0]
	case len(s.AnyOf)+len(s.OneOf) > 0:
		return slices.Concat(s.AnyOf, s.OneOf)[0].sample(defs)
	case kind == "object":
		members := Object{}
		for _, name := range s.Required {
			members[name] = s.Properties[name].sample(defs)
		}
		return members
	case kind == "array":
		return slices.Repeat([]any{s.Items.sample(defs)}, max(s.MinItems, 1))
	case s.Format == "date-time":
		return "2030-01-01T00:00:00Z"
	case kind == "boolean":
		return false
	case kind != "integer" && kind != "number":
		return strings.Repeat("a", max(s.MinLength, 1))
	case s.Minimum != nil:
		return *s.Minimum
	case kind == "number" && s.ExclusiveMinimum != nil:
		return *s.ExclusiveMinimum + 0.1
	case kind == "number":
		return 0.1
	}
	return 1
}

// tool is an operation that is on both surfaces.
type tool struct {
	entry
	input      schema
	parameters []parameter
}

type parameter struct{ Name, In string }

func tools(t *testing.T, c Client) (all []tool) {
	var openAPI struct {
		Paths map[string]map[string]struct{ Parameters []parameter }
	}
	committed(t, "openapi.json", &openAPI)
	var listed []struct {
		Name        string
		InputSchema json.RawMessage
	}
	c.MCP("tools/list", nil).Decode("result.tools", &listed)
	inputs := map[string]json.RawMessage{}
	for _, l := range listed {
		inputs[l.Name] = l.InputSchema
	}
	for _, e := range catalog(t) {
		if e.MCP.Tool == "" {
			continue
		}
		next := tool{entry: e, parameters: openAPI.Paths[e.REST.Path][strings.ToLower(e.REST.Method)].Parameters}
		if err := json.Unmarshal(inputs[e.MCP.Tool], &next.input); err != nil {
			t.Fatalf("%s is in the catalog and not in tools/list: %v", e.MCP.Tool, err)
		}
		all = append(all, next)
	}
	return all
}

// overREST sends a tool's arguments to its operation's route, each where OpenAPI puts it.
func (e tool) overREST(c Client, arguments Object) Response {
	path, query, body := e.REST.Path, url.Values{}, Object{}
	for name, value := range arguments {
		i := slices.IndexFunc(e.parameters, func(p parameter) bool { return p.Name == name })
		switch {
		case i < 0:
			body[name] = value
		case e.parameters[i].In == "path":
			path = strings.Replace(path, "{"+name+"}", fmt.Sprint(value), 1)
		default:
			query.Set(name, fmt.Sprint(value))
		}
	}
	return c.Do(e.REST.Method+" "+path+"?"+query.Encode(), body)
}

// decision is what authorization made of a call: beyond it, the made-up arguments may well be refused.
func decision(r Response, at string) string {
	switch code := r.Raw(at + "code"); {
	case r.Status == 401:
		return "unauthenticated"
	case code == `"forbidden"` && strings.Contains(r.Raw(at+"detail"), " lacks "):
		return "forbidden"
	case code == `"not_found"`:
		return "not found"
	}
	return "let through"
}

func TestRESTAndMCPDecideAlikeForEveryTool(t *testing.T) {
	t.Parallel()
	s := NewShipped(t)
	callers := map[string]Client{
		"no credential":   s.With(""),
		"no capability":   s.As("acme", "x"),
		"wrong namespace": s.As("acme", "x", "*:elsewhere", "procedure_evaluate:elsewhere"),
		"wrong handler":   s.As("acme", "x", "*:*:another"),
		"allowed":         s.Client,
	}
	tried := 0
	for _, e := range tools(t, s.Client) {
		for who, c := range callers {
			// Each surface gets a run of its own, since a call may end it.
			arguments := func() Object {
				made := e.input.sample(e.input.Defs).(Object)
				if made["run_id"] != nil {
					made["run_id"] = s.Do("POST /v1/runs", Object{"handler": "echo", "start_at": time.Now().Add(time.Hour)}).Text("id")
				}
				if made["schedule"] != nil {
					s.Do(fmt.Sprint("PUT /v1/schedules/", made["schedule"]), Object{"handler": "echo", "cron": "@yearly", "paused": true}).Want(200)
				}
				if made["handler"] != nil {
					made["handler"] = "echo"
				}
				return made
			}
			rest := e.overREST(c, arguments())
			mcp := c.Tool(e.MCP.Tool, arguments())
			got := decision(rest, "")
			// A deletion over REST may have removed what MCP then looks for.
			removed := e.REST.Method == http.MethodDelete && rest.Status == 200
			if other := decision(mcp, "result.structuredContent."); other != got && (!removed || other != "not found") {
				t.Errorf("%s with %s: %s over REST, %s over MCP\n%s\n%s", e.ID, who, got, other, rest.Body, mcp.Body)
			}
			if mcp.Raw("error") != "" || rest.Status >= 500 {
				t.Errorf("%s with %s failed:\n%s\n%s", e.ID, who, rest.Body, mcp.Body)
			}
			if want := expected(e, who); !slices.Contains(want, got) {
				t.Errorf("%s with %s: %s, want %v: %s", e.ID, who, got, want, rest.Body)
			}
			tried++
		}
	}
	Equal(t, tried >= 5*20, true)
}

// expected lists the decisions that a caller of the first tenant may get. Another tenant has a test of its own.
func expected(e tool, who string) []string {
	switch {
	case who == "no credential":
		return []string{"unauthenticated"}
	case who == "allowed" || e.Capabilities[0] == "authenticated":
		return []string{"let through", "not found"}
	case who == "wrong handler" && slices.Contains([]string{"list_runs", "list_handlers", "list_schedules"}, e.ID):
		return []string{"let through"} // These list what the grant covers.
	}
	return []string{"forbidden"}
}

func TestRunTokenOpensItsOwnRoutesOfItsOwnRunAndNothingElse(t *testing.T) {
	t.Parallel()
	s := NewShipped(t)
	opens := map[string]string{
		"get_run": "follow", "read_stream": "follow", "raise_execution_event": "signal", "answer_question": "answer", "cancel_run": "cancel",
		"list_questions": "answer",
	}
	bodies := map[string]string{"raise_execution_event": `{"name": "e"}`, "answer_question": `{"question_id": "q", "action": "decline"}`}
	start := func() string {
		return s.Do("POST /v1/runs", Object{"handler": "echo", "start_at": time.Now().Add(time.Hour)}).Want(202).Text("id")
	}
	another := start()
	for _, can := range [][]string{{"follow"}, {"signal"}, {"answer"}, {"cancel"}, {"follow", "signal", "answer", "cancel"}} {
		own := start()
		holder := s.With(s.Do("POST /v1/runs/"+own+"/tokens", Object{"can": can}).Want(201).Text("secret"))
		for _, e := range catalog(t) {
			Equal(t, e.RunToken, opens[e.ID])
			for _, id := range []string{own, another} {
				path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.Replace(e.REST.Path, "{run_id}", id, 1), "a")
				if e.ID == "list_questions" {
					path += "?run_id=" + id
				}
				var body any
				if e.REST.Method != http.MethodGet && e.REST.Method != http.MethodDelete {
					body = cmp.Or(bodies[e.ID], "{}")
				}
				r := holder.Do(e.REST.Method+" "+path, body, "Accept", "application/json")
				if r.Status == 400 && strings.Contains(r.Raw("detail"), "multipart/form-data") {
					const part = "--b\r\nContent-Disposition: form-data; name=%s\r\n\r\n{}\r\n"
					form := fmt.Sprintf(part+part+"--b--\r\n", op.ManifestPart, op.FilePart)
					r = holder.Do(e.REST.Method+" "+path, form, "Content-Type", "multipart/form-data; boundary=b")
				}
				want := slices.Contains(e.Capabilities, "none") || (id == own && slices.Contains(can, opens[e.ID]))
				if refused := decision(r, "") == "forbidden"; refused == want || r.Status == 401 {
					t.Errorf("%s with %v, on its own run %v: %d %.300s", e.ID, can, id == own, r.Status, r.Body)
				}
			}
		}
		for _, endpoint := range []string{"/mcp", "/mcp/legacy"} {
			holder.Do("POST "+endpoint, Object{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).Refused(403, "forbidden", "token")
		}
	}
	Equal(t, s.History(another), "created")
}
