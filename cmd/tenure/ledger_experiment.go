package main

import (
	"context"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/eval/experiments"
	"github.com/tenure/tenure/internal/eval/resultfile"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/ledger"
)

type experimentRequest struct {
	ProcedureID         string             `json:"procedure_id"`
	Handler             string             `json:"handler"`
	HandlerVersion      int                `json:"handler_version,omitzero"`
	Cases               []resultfile.Input `json:"cases"`
	Phase               ledger.Phase       `json:"phase"`
	Concurrency         int                `json:"concurrency"`
	ChildTimeoutSeconds float64            `json:"child_timeout_seconds,omitzero"`
}

func (c *ledgerClient) experimentCommand() *cobra.Command {
	var request experimentRequest
	var childTimeout time.Duration
	var key string
	columns := assignments{}
	cmd := &cobra.Command{
		Use: "experiment --procedure ID --handler NAME CASES", Args: cobra.ExactArgs(1),
		Short: "Run a handler on each case, with and without a procedure, until the ledger decides",
		Long: "Run a handler on each case, with and without a procedure, until the ledger decides.\n\n" +
			"CASES is CSV, TSV, JSON Lines or a JSON array. The handler's input is a case's whole row, or its \"input\" if there is\n" +
			"nothing else but its id. The experiment is a durable run, which goes on if this command is interrupted.\n" +
			"Started again after it has ended, it skips the cases that have receipts.\n\n" + exitCodes,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Cases, err = resultfile.ReadInputs(args[0], columns); err != nil {
				return err
			}
			request.ChildTimeoutSeconds = childTimeout.Seconds()
			return c.runExperiment(cmd.Context(), request, key)
		},
	}
	procedureFlags(cmd, &request.ProcedureID, &request.Phase)
	f := cmd.Flags()
	f.StringVar(&request.Handler, "handler", "", "the `NAME` of the handler that runs and scores one arm of a case")
	f.Var(columns, "column", "name the column or dotted path of the id, or of the input: `FIELD=NAME`")
	f.IntVar(&request.HandlerVersion, "handler-version", 0, "the handler's version (default the highest)")
	f.IntVar(&request.Concurrency, "concurrency", 8, "cases in flight, and so the most that are run beyond those used")
	f.DurationVar(&childTimeout, "child-timeout", 0, "how long one arm of a case may take, queueing included (default no limit)")
	f.StringVar(&key, "idempotency-key", "", "with the same `key`, the command follows the experiment that it started before")
	_ = cmd.MarkFlagRequired("handler") // Only an unknown name fails.
	return cmd
}

func (c *ledgerClient) runExperiment(ctx context.Context, request experimentRequest, key string) error {
	s, err := c.subject(ctx, request.ProcedureID)
	if err != nil {
		return err
	}
	var run runs.Run
	if err := c.callWith(ctx, "POST /v1/ledger/experiments"+c.inNamespace(), idempotent(key), request, &run); err != nil {
		return err
	}
	notice("Experiment %s: %d cases on handler %s", run.ID, len(request.Cases), request.Handler)
	stop := c.reportFailedChild(ctx, run.ID)
	run, err = c.awaitRun(ctx, run.ID)
	switch stop(); {
	case err != nil:
		return err
	case run.Error != nil:
		return fmt.Errorf("the experiment failed: %s", printable(run.Error.Message))
	case run.Status != runs.Succeeded:
		return fmt.Errorf("the experiment was %s: the same command carries on from there", run.Status)
	}
	var result experiments.Result
	if err := jsonv2.Unmarshal(run.Result, &result); err != nil {
		return err
	}
	s.Procedure = result.Procedure
	if result.CasesUsed+result.CasesSkipped == 0 && resultfile.Closed(&s.Procedure, request.Phase) {
		return resultfile.AlreadyDecided(&s.Procedure, len(request.Cases))
	}
	return c.conclude(ctx, s, fmt.Sprint(result.CasesUsed, " used"), result.CasesSkipped, result.CasesSaved, nil)
}

// reportFailedChild prints the first child's error as soon as one fails, since a bug that shows only in some cases uses those up.
func (c *ledgerClient) reportFailedChild(ctx context.Context, experiment string) (stop func()) {
	ended, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for last := false; !last; {
			select {
			case <-ended:
				last = true
			case <-time.After(2 * time.Second):
			}
			var failed op.Page[runs.RunSummary]
			if c.call(ctx, "GET /v1/runs"+c.inNamespace()+"&status=failed&limit=1&parent_id="+experiment, nil, &failed) != nil {
				return // The key may lack run_read.
			}
			for _, child := range failed.Items {
				notice("Child run %s failed: %s", child.ID, child.Error.Message)
				notice(`If the handler is at fault, stop the rest with "tenure runs cancel %s".`, experiment)
				return
			}
		}
	}()
	return func() {
		close(ended)
		<-done
	}
}
