package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

func watchRunCommand(c *remote) *cobra.Command {
	return &cobra.Command{
		Use: "watch RUN_ID", Short: "Follow a run to its end", Args: cobra.ExactArgs(1),
		Long: "Follow a run's history on standard error, and show the run when it ends. The exit code is 1 unless it succeeded.",
		RunE: func(cmd *cobra.Command, args []string) error { return c.watchRun(cmd.Context(), args[0]) },
	}
}

func (c *remote) watchRun(ctx context.Context, id string) error {
	shown := map[string]bool{}
	ended, err := c.followRun(ctx, id, func(e runs.HistoryEntry) {
		notice("%s %s", e.At.Local().Format(time.TimeOnly), describeEntry(e))
		var run runs.Run
		if (e.Type != "suspended" && e.Type != "wait_opened") || c.call(ctx, "GET "+runPath(id), nil, &run) != nil {
			return
		}
		for _, w := range run.Questions() {
			if (e.Key == w.Key || slices.Contains(e.Keys, w.Key)) && !shown[w.Key] {
				shown[w.Key] = true
				fmt.Fprintf(os.Stderr, "         %s\n         tenure runs answer %s %s '{…}'\n", printable(describeWait(w)), id, printable(shellWord(w.Key)))
			}
		}
	})
	if err == nil {
		err = c.showRun(ended)
	}
	if err == nil && ended.Status != runs.Succeeded {
		return exitCode(1)
	}
	return err
}

// awaitRun returns a run once it has ended, and shows its progress and its retries until then.
func (c *remote) awaitRun(ctx context.Context, id string) (runs.Run, error) {
	var status statusLine
	defer status.clear()
	return c.followRun(ctx, id, func(e runs.HistoryEntry) {
		if e.Progress != nil {
			status.set(describeProgress(*e.Progress))
		} else if e.Error != nil && e.Status == runs.Queued {
			status.clear()
			notice("%s", describeEntry(e))
		}
	})
}

// followRun gives each entry of a run's history once, and returns the run when it has ended.
func (c *remote) followRun(ctx context.Context, id string, each func(runs.HistoryEntry)) (run runs.Run, err error) {
	if err = c.streamHistory(ctx, id, each); err == nil {
		err = c.call(ctx, "GET "+runPath(id), nil, &run)
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if err != nil && problem.As(err) == nil {
		err = fmt.Errorf("%w\nThe run goes on: \"tenure runs watch %s\" follows it, and \"tenure runs cancel %[2]s\" stops it", err, id)
	}
	return run, err
}

// streamHistory reconnects if the frontend restarts.
func (c *remote) streamHistory(ctx context.Context, id string, each func(runs.HistoryEntry)) error {
	if err := c.connect(); err != nil {
		return err
	}
	for event, err := range c.rest.Follow(ctx, runPath(id)+"/history", "", retryBudget) {
		var e runs.HistoryEntry
		if err == nil {
			err = jsonv2.Unmarshal(event.Data, &e)
		}
		if err != nil {
			return err
		}
		each(e)
	}
	return nil
}

func describeEntry(e runs.HistoryEntry) string {
	parts := append([]string{strings.ReplaceAll(e.Type, "_", " "), e.Key, e.Name, e.Action, e.ChildID, e.RunID, e.Message}, e.Keys...)
	if e.Attempt > 0 {
		parts = append(parts, fmt.Sprint("#", e.Attempt))
	}
	if e.Type == "ended" {
		parts = append(parts, e.Status)
	}
	if e.Progress != nil {
		parts = append(parts, describeProgress(*e.Progress))
	}
	if e.Error != nil {
		parts = append(parts, e.Error.Code+": "+e.Error.Message)
	}
	if e.Actor != nil {
		parts = append(parts, "by "+e.Actor.SubjectID)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func describeProgress(p protocol.Progress) string {
	return strings.TrimSpace(fmt.Sprintf("%.0f%% %s", 100*p.Fraction, p.Message))
}

func describeWait(w protocol.Wait) string {
	text := fmt.Sprintf("sleep %q", w.Key)
	switch {
	case w.Question != nil:
		text = fmt.Sprintf("question %q: %s %s", w.Key, w.Question.Message, w.Question.Schema)
	case w.Child != nil:
		text = "child run " + w.Child.RunID
	case w.Children != nil:
		text = fmt.Sprintf("%d of %d child runs of %s", w.Children.Count-w.Children.Ended, w.Children.Count, w.Children.Handler)
	case w.FailedTries > 0:
		text = fmt.Sprintf("try %d of step %q", w.FailedTries+1, w.Key)
	case w.Events != nil:
		text = fmt.Sprintf("any of the events %q", w.Events)
	case w.Event != "":
		text = fmt.Sprintf("event %q", w.Event)
	}
	if w.Until != nil {
		text += " until " + w.Until.Format(time.RFC3339)
	}
	return text
}
