package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

var taskMethods = []string{"tasks/get", "tasks/update", "tasks/cancel"}

type taskParams struct {
	sdk.ParamsBase
	TaskID         string                     `json:"taskId"`
	InputResponses map[string]json.RawMessage `json:"inputResponses"`
}

// acknowledgement is the result of tasks/update and tasks/cancel.
type acknowledgement struct {
	sdk.ResultBase
	ResultType string `json:"resultType"`
}

// task is a run, as the Tasks extension spells it.
type task struct {
	acknowledgement
	TaskID         string    `json:"taskId"`
	Status         string    `json:"status"`
	StatusMessage  string    `json:"statusMessage,omitempty"`
	CreatedAt      time.Time `json:"createdAt"`
	LastUpdatedAt  time.Time `json:"lastUpdatedAt"`
	TTLMs          *int      `json:"ttlMs"`
	PollIntervalMs int       `json:"pollIntervalMs"`

	InputRequests map[string]elicitation `json:"inputRequests,omitempty"`
	Result        *toolResult            `json:"result,omitempty"`
	Error         *jsonrpc.Error         `json:"error,omitempty"`
}

type elicitation struct {
	Method string           `json:"method"`
	Params sdk.ElicitParams `json:"params"`
}

// addTaskMethods makes the methods known to the SDK. The endpoint's dispatch serves them, since it alone sees the client's capabilities.
func addTaskMethods(server *sdk.Server) error {
	for _, method := range taskMethods {
		if err := sdk.AddReceivingCustomMethod[*taskParams, *task](server, method, nil); err != nil {
			return err
		}
	}
	return nil
}

func hasTasks(c *sdk.ClientCapabilities) bool {
	if c == nil {
		return false
	}
	_, ok := c.Extensions[TasksExtension]
	return ok
}

// hasForms takes an empty elicitation capability for the form mode, as the specification does.
func hasForms(c *sdk.ClientCapabilities) bool {
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

func tasksRequired() error {
	return &jsonrpc.Error{
		Code:    sdk.CodeMissingRequiredClientCapabilities,
		Message: "this needs the " + TasksExtension + " capability: without it, use tenure_start_run_v1 and tenure_get_run_v1",
		Data:    json.RawMessage(`{"requiredCapabilities":{"extensions":{"` + TasksExtension + `":{}}}}`),
	}
}

func (e *endpoint) serveTask(ctx context.Context, method string, r *sdk.ServerRequest[*taskParams]) (sdk.Result, error) {
	if !hasTasks(r.ClientCapabilities()) {
		return nil, tasksRequired()
	}
	var p *problem.Problem
	switch method {
	case "tasks/get":
		var run runs.Run
		if run, p = e.readRun(ctx, r.Params.TaskID); p == nil {
			p = e.holdAnswer(ctx, len(run.Result), true)
		}
		if p == nil {
			run.ID = r.Params.TaskID
			return detailedTask(run, r.ClientCapabilities()), nil
		}
	case "tasks/update":
		p = e.answer(ctx, r.Params)
	default:
		_, p = e.invoke(ctx, "cancel_run", map[string]string{"run_id": r.Params.TaskID}, nil)
	}
	if p != nil {
		return nil, rpcError(ctx, p)
	}
	return &acknowledgement{ResultType: "complete"}, nil
}

// readRun follows a run that has been continued, since a task is one piece of work however many runs it takes.
func (e *endpoint) readRun(ctx context.Context, id string) (runs.Run, *problem.Problem) {
	response, p := e.invoke(ctx, "get_run", map[string]any{"run_id": id, "latest": true}, nil)
	run, _ := response.Value.(runs.Run)
	return run, p
}

// answer passes elicitation results on. As the extension asks, it ignores one for a question that is not open.
func (e *endpoint) answer(ctx context.Context, params *taskParams) *problem.Problem {
	// Answering does not need run_read, so a caller without it has each of its answers tried.
	run, unread := e.readRun(ctx, params.TaskID)
	if unread != nil && (unread.Status != http.StatusForbidden || len(params.InputResponses) == 0) {
		return unread
	}
	if limit := e.Registry.Limits.BatchItems; len(params.InputResponses) > limit {
		return e.Registry.Explain(ctx, problem.Invalid("inputResponses", "has more than %d members", limit))
	}
	for key, text := range params.InputResponses {
		if unread == nil && !slices.ContainsFunc(run.Questions(), func(w protocol.Wait) bool { return w.Key == key }) {
			continue
		}
		var response struct {
			Action  string          `json:"action"`
			Content json.RawMessage `json:"content"`
		}
		if json.Unmarshal(text, &response) != nil || !slices.Contains([]string{"accept", "decline", "cancel"}, response.Action) {
			return e.Registry.Explain(ctx, problem.Invalid("inputResponses."+key+".action", "must be accept, decline or cancel"))
		}
		answer := map[string]any{"run_id": cmp.Or(run.ID, params.TaskID), "question_id": key, "action": "decline"}
		if response.Action == "accept" {
			if answer["action"] = "accept"; response.Content != nil {
				answer["payload"] = response.Content
			}
		}
		if _, p := e.invoke(ctx, "answer_question", answer, nil); p != nil && p.Status != http.StatusNotFound && p.Status != http.StatusConflict {
			return p
		}
	}
	return nil
}

func taskOf(run runs.RunSummary, client *sdk.ClientCapabilities) *task {
	t := &task{TaskID: run.ID, Status: "working", StatusMessage: run.Status, CreatedAt: run.CreatedAt, LastUpdatedAt: run.UpdatedAt}
	// A young task is polled often, and one that has sat for minutes seldom.
	t.PollIntervalMs = int(min(max(time.Since(run.UpdatedAt)/10, 250*time.Millisecond), 5*time.Second).Milliseconds())
	questions := run.Questions()
	switch {
	case run.Status == runs.Cancelled:
		t.Status = "cancelled"
	case run.Error != nil && run.Error.Code == "internal":
		t.Status, t.StatusMessage = "failed", run.Error.Message
	case run.EndedAt != nil:
		t.Status = "completed"
	case len(questions) > 0 && hasForms(client):
		t.Status, t.StatusMessage = "input_required", questions[0].Question.Message
	case len(questions) > 0:
		t.StatusMessage = fmt.Sprintf("a person must answer question %q: %s", questions[0].Key, questions[0].Question.Message)
	case run.Progress != nil:
		t.StatusMessage = strings.TrimSpace(fmt.Sprintf("%s: %.0f%% %s", run.Status, 100*run.Progress.Fraction, run.Progress.Message))
	}
	return t
}

func detailedTask(run runs.Run, client *sdk.ClientCapabilities) *task {
	t := taskOf(run.RunSummary, client)
	t.ResultType = "complete"
	switch t.Status {
	case "input_required":
		t.InputRequests = map[string]elicitation{}
		for _, w := range run.Questions() {
			t.InputRequests[w.Key] = elicitation{"elicitation/create", sdk.ElicitParams{Mode: "form", Message: w.Question.Message, RequestedSchema: w.Question.Schema}}
		}
	case "failed":
		t.Error = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: run.Error.Message}
	case "completed":
		value := run.Result
		if run.Error != nil {
			value = encode(protocol.RunError{Code: run.Error.Code, Message: run.Error.Message}) // A model has no use for a stack.
		}
		t.Result = resultOf(value, run.Error != nil)
	}
	return t
}
