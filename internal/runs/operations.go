package runs

import (
	"net/http"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Operations declares the run routes.
func (s *Service) Operations() []*op.Operation {
	return op.Group("runs",
		op.Define(op.Spec{
			ID: "start_run", Route: "POST /v1/runs", Status: http.StatusAccepted,
			Needs: authz.RunStart, Effect: op.Keyed, MCP: op.Tool,
			Summary:     "Start a durable run of a handler.",
			Description: "It answers at once with the run, which is stored. Follow it with get_run and wait_seconds. With a key it joins the handler's open run for that key, if there is one.",
		}, s.start),
		op.Define(op.Spec{
			ID: "get_run", Route: "GET /v1/runs/{run_id}", Timeout: 90 * time.Second,
			Needs: authz.RunRead, Jobs: true, Token: authz.Follow, Effect: op.Read, MCP: op.Tool,
			Summary:     "Give a run with its status, progress, open waits and result.",
			Description: "With wait_seconds it answers as soon as the run ends. Call it again while ended_at is null.",
		}, s.get, Located[getInput](s)),
		op.Define(op.Spec{
			ID: "list_runs", Route: "GET /v1/runs",
			Needs: authz.RunRead, FiltersByGrant: true, Jobs: true, Effect: op.Read, MCP: op.Tool,
			Summary: "List runs, newest first, without their inputs and results.",
		}, s.list),
		op.Define(op.Spec{
			ID: "raise_execution_event", Route: "POST /v1/runs/{run_id}/events", Status: http.StatusAccepted,
			Needs: authz.RunSignal, Token: authz.Signal, Effect: op.Keyed, MCP: op.OptInTool,
			Summary:     "Send a run a named event.",
			Description: "An event that arrives before its wait is kept. It never answers a question. If the run has been continued, its latest successor gets the event.",
		}, s.raise, Located[eventInput](s)),
		op.Define(op.Spec{
			ID: "answer_question", Route: "POST /v1/runs/{run_id}/answers", Status: http.StatusAccepted,
			Needs: authz.RunAnswer, Token: authz.Answer, Effect: op.Idempotent,
			Summary:     "Answer or decline a run's open question.",
			Description: "The first answer stands: the same one again is accepted, and another is a conflict.",
		}, s.answer, Located[answerInput](s)),
		op.Define(op.Spec{
			ID: "cancel_run", Route: "POST /v1/runs/{run_id}/cancel", Status: http.StatusAccepted,
			Needs: authz.RunCancel, Jobs: true, Token: authz.Cancel, Effect: op.Idempotent, MCP: op.Tool,
			Summary:     "Ask a run and its children to stop.",
			Description: "A run that no worker holds ends at once. An ended run stays as it ended. If it has been continued, this acts on its latest successor, and gives that.",
		}, s.cancelRun, Located[Ref](s)),
		op.Define(op.Spec{
			ID: "retry_run", Route: "POST /v1/runs/{run_id}/retry", Status: http.StatusAccepted,
			Needs: authz.RunStart, Also: authz.RunRead, Effect: op.Keyed,
			Summary: "Start a new run from an ended one's input and journal.",
			Description: "The journal is cut at from_step, or else at the earliest step that was undone or ended the run. " +
				"Answers are carried over only for a caller with run_answer, and otherwise their questions are asked again. The old run stays as it is.",
		}, s.retry, Located[retryInput](s)),
		op.Define(op.Spec{
			ID: "list_questions", Route: "GET /v1/questions",
			Needs: authz.RunRead, Or: []authz.Capability{authz.RunAnswer}, FiltersByGrant: true, Token: authz.Answer, Effect: op.Read,
			Summary:     "List the open questions, oldest first.",
			Description: "A run's token must give run_id, and gets that run's own questions.",
		}, s.listQuestions, op.Locate(s.locateQuestions)),
		op.Define(op.Spec{
			ID: "list_run_steps", Route: "GET /v1/runs/{run_id}/steps",
			Needs: authz.RunRead, Jobs: true, Content: true, Effect: op.Read,
			Summary:     "List a run's attempts, steps and waits with their times, in the order in which they were first recorded.",
			Description: "A step is recorded when a try of it ends.",
		}, s.listSteps, Located[stepsInput](s)),
		op.Define(op.Spec{
			ID: "list_run_history", Route: "GET /v1/runs/{run_id}/history",
			Needs: authz.RunRead, Jobs: true, Content: true, Effect: op.Read, MCP: op.Tool,
			Summary:     "List what has happened to a run, oldest first.",
			Description: "Over REST, Accept: text/event-stream follows the run until it ends.",
		}, s.history, Located[historyInput](s), op.Streams[HistoryEntry](s.follow)),
		op.Define(op.Spec{
			ID: "read_stream", Route: "GET /v1/runs/{run_id}/stream",
			Needs: authz.RunRead, Jobs: true, Content: true, Token: authz.Follow, Effect: op.Read,
			Summary: "Give the chunks that a run has written, oldest first.",
			Description: "It follows the run until it ends, as server-sent events named chunk, reset and end, unless Accept is application/json. " +
				"An event's data leaves out its id and its name. A run's token may go in the query as access_token.",
		}, s.readStream, Located[streamInput](s), op.Streams[protocol.StreamEvent](s.followStream), op.StreamsByDefault[streamInput]()),
		op.Define(op.Spec{
			ID: "list_run_checkpoints", Route: "GET /v1/runs/{run_id}/checkpoints",
			Needs: authz.RunRead, Jobs: true, Content: true, Effect: op.Read, MCP: op.Tool,
			Summary: "List the results of a run's steps and the outcomes of its waits, oldest first.",
		}, s.checkpoints, Located[checkpointsInput](s)),
	)
}
