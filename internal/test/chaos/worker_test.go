package chaos

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

type jobInput struct {
	Key    string `json:"key"`
	Steps  int    `json:"steps"`
	Events int    `json:"events"`
	Ask    bool   `json:"ask"`
}

type jobResult struct {
	Steps  []string `json:"steps"`
	Events []int    `json:"events"`
	Answer string   `json:"answer"`
}

type form struct {
	Key string `json:"key"`
}

// work is the Go worker's process. Both workers append to one journal their process id when a step
// begins, and what it returned once it has finished. A step's result is random, so each run of it differs.
func work(journalPath string) error {
	journal, err := os.OpenFile(journalPath, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	options := tenure.Options{MCP: true, Lease: 2 * time.Second, MaxAttempts: 1000, InitialBackoff: 100 * time.Millisecond, MaxBackoff: 500 * time.Millisecond}
	return tenure.Worker{}.Run(context.Background(), tenure.NewHandler("job", options, func(ctx *tenure.Context, in jobInput) (out jobResult, err error) {
		out = jobResult{Steps: make([]string, in.Steps), Events: make([]int, in.Events)}
		for i := range out.Steps {
			out.Steps[i], err = tenure.Step(ctx, fmt.Sprint("step-", i), func(context.Context) (string, error) {
				fmt.Fprintf(journal, "begin %s/%d %d\n", in.Key, i, os.Getpid())
				time.Sleep(150 * time.Millisecond)
				return rand.Text(), nil
			})
			if err != nil {
				return out, err
			}
			fmt.Fprintf(journal, "done %s/%d %s\n", in.Key, i, out.Steps[i])
		}
		for i := range out.Events {
			if out.Events[i], err = tenure.WaitForEvent[int](ctx, fmt.Sprint("event-", i), "number"); err != nil {
				return out, err
			}
		}
		if in.Ask {
			answer, err := tenure.Ask[form](ctx, "question", "Which?")
			out.Answer = answer.Key
			return out, err
		}
		return out, nil
	}))
}
