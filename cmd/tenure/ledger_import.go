package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/admin/system"
	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/internal/eval/report"
	"github.com/tenure/tenure/internal/eval/resultfile"
	"github.com/tenure/tenure/ledger"
)

type importOptions struct {
	resultfile.Source
	procedure               string
	allowUnmeasured, dryRun bool
}

func (c *ledgerClient) importCommand() *cobra.Command {
	o := importOptions{Source: resultfile.Source{Set: map[string]string{}}}
	cmd := &cobra.Command{
		Use: "import --procedure ID {FILE | --baseline FILE --candidate FILE}", Args: cobra.MaximumNArgs(1),
		Short: "Submit a file of results until the ledger decides",
		Long: "Submit results until the ledger decides. It is safe to repeat.\n\n" +
			"FILE is promptfoo's with two prompts, or has case_id, baseline_utility, candidate_utility, candidate_cost_units\n" +
			"and candidate_latency_ms, and perhaps a submission's other fields. --baseline and --candidate take\n" +
			"any file that \"tenure compare\" reads.\n\n" + exitCodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.File = strings.Join(args, ""); (o.File == "") == (o.Baseline == "") {
				return errors.New("give one FILE, or both --baseline and --candidate")
			}
			return c.runImport(cmd.Context(), o)
		},
	}
	procedureFlags(cmd, &o.procedure, &o.Phase)
	f := cmd.Flags()
	f.StringVar(&o.Baseline, "baseline", "", "the baseline's results, to join with those of --candidate by case_id")
	f.StringVar(&o.Candidate, "candidate", "", "the candidate's results")
	resultFlags(f, &o.Options)
	f.Var(assignments(o.Set), "set", "state a value where the file has none, and say so in each receipt: `FIELD=VALUE`")
	f.BoolVar(&o.allowUnmeasured, "allow-unmeasured", false, "also send the cases that would not count")
	f.BoolVar(&o.dryRun, "dry-run", false, "check the file and print counts, with no verdict")
	cmd.MarkFlagsRequiredTogether("baseline", "candidate")
	return cmd
}

func procedureFlags(cmd *cobra.Command, id *string, phase *ledger.Phase) {
	cmd.Flags().StringVar(id, "procedure", "", "the procedure's `ID`")
	_ = cmd.MarkFlagRequired("procedure") // Only an unknown name fails.
	*phase = ledger.Qualification
	cmd.Flags().Func("phase", "the `phase` of the cases: Qualification, the default, or Monitoring", func(text string) error {
		for _, *phase = range []ledger.Phase{ledger.Qualification, ledger.Monitoring} {
			if strings.EqualFold(text, string(*phase)) {
				return nil
			}
		}
		return errors.New("must be Qualification or Monitoring")
	})
}

func (c *ledgerClient) runImport(ctx context.Context, o importOptions) error {
	s, err := c.subject(ctx, o.procedure)
	if err != nil {
		return err
	}
	read, err := o.Read(&s.Procedure)
	if err != nil {
		return err
	}
	if read.Unread != nil {
		notice("Columns not read: %q", read.Unread)
	}
	for _, note := range read.Notes {
		notice("%s", note)
	}
	plan, err := read.Plan(&s.Procedure, c.receipts(ctx, s.ID), o.allowUnmeasured)
	if err != nil {
		return err
	}
	if o.dryRun {
		if over := read.OverBudget(&s.Policy); over > 0 {
			notice("Check the units: %d cases are over budget, and one can reject the procedure for good. The policy's %s.", over, s.Budget())
		}
		return c.show(plan, []string{"Cases", fmt.Sprint(plan.Cases)}, []string{"Already recorded", fmt.Sprint(plan.Recorded)},
			[]string{"Of the others", report.Outcomes(plan.Outcomes)}, []string{"Sent", "none: this was a dry run"})
	}
	var info system.Info
	if err := c.call(ctx, "GET /v1/info", nil, &info); err != nil {
		return err
	}
	var whole *compare.Result
	var verdict string
	// A file with no measured pair has no verdict, and may still be sent.
	if all, err := compare.Compare(read.Old, []*compare.Arm{read.New}, compare.Options{Delta: s.Policy.ConfidenceDelta}); err == nil {
		whole = all.Results[0]
		verdict = report.Brief(&whole.Summary)
	}
	var status statusLine
	sent, err := plan.Send(s.State, verdict, func(submissions []ledger.Submission) ([]ledger.AdmissionReceipt, error) {
		var answer ledger.AdmissionBatch
		batch, err := fitBatch(submissions, info)
		if err == nil {
			err = c.post(ctx, "admissions/batch", map[string]any{"procedure_id": s.ID, "submissions": batch, "stop_at_decision": true}, &answer)
		}
		return answer.Receipts, err
	}, func(sent, of int) { status.set(fmt.Sprintf("Submitted %d of %d cases", sent, of)) })
	status.clear()
	if err != nil && sent > 0 {
		return fmt.Errorf("after %d cases: %w; the same command carries on from there", sent, err)
	}
	if err != nil {
		return err
	}
	if s, err = c.subject(ctx, s.ID); err != nil {
		return err
	}
	return c.conclude(ctx, s, fmt.Sprint(sent, " sent"), plan.Recorded, plan.Cases-sent-plan.Recorded, whole)
}

// fitBatch returns as many of the submissions as the server takes at once, and at least one.
func fitBatch(submissions []ledger.Submission, info system.Info) (batch []jsontext.Value, err error) {
	room := info.Limits.BodyBytes - 4096 // For the procedure's id and the rest of the request.
	for _, sub := range submissions[:min(len(submissions), info.Limits.BatchItems)] {
		text, err := jsonv2.Marshal(sub)
		if err != nil {
			return nil, err
		}
		if room -= len(text) + 1; room < 0 && batch != nil {
			break
		}
		batch = append(batch, text)
	}
	return batch, nil
}
