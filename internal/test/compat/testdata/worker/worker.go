// Command worker serves the upgrade test's handler under the name in its argument. The test builds
// it on each release's SDK, so it may use only what release 0.1.0 exported.
//
// A run takes steps a and b, waits as its input says, and takes step c. As in sdk/testdata/scenario,
// a step notes its key in DIR/effects, and does not end while DIR/hold-KEY exists.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

type input struct {
	Dir     string `json:"dir"`
	Wait    string `json:"wait,omitempty"`
	Seconds int    `json:"seconds,omitempty"`
}

func step(ctx *tenure.Context, dir, key string) (string, error) {
	return tenure.Step(ctx, key, func(context.Context) (string, error) {
		effects, err := os.OpenFile(filepath.Join(dir, "effects"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		if err != nil {
			return "", err
		}
		defer effects.Close()
		fmt.Fprintln(effects, key)
		for ; ; time.Sleep(50 * time.Millisecond) {
			if _, err := os.Stat(filepath.Join(dir, "hold-"+key)); err != nil {
				return key, nil
			}
		}
	})
}

func wait(ctx *tenure.Context, in input) (string, error) {
	switch in.Wait {
	case "question":
		answer, err := tenure.Ask[struct {
			Name string `json:"name"`
		}](ctx, "name", "Who is it for?")
		return answer.Name, err
	case "event":
		return tenure.WaitForEvent[string](ctx, "event", "go")
	case "sleep":
		return "slept", tenure.Sleep(ctx, "sleep", time.Duration(in.Seconds)*time.Second)
	case "child":
		return tenure.Child[string](ctx, "child", os.Args[1], input{Dir: filepath.Join(in.Dir, "child"), Wait: "event"})
	}
	return "", nil
}

func handle(ctx *tenure.Context, in input) (string, error) {
	a, err := step(ctx, in.Dir, "a")
	if err != nil {
		return "", err
	}
	b, err := step(ctx, in.Dir, "b")
	if err != nil {
		return "", err
	}
	outcome, err := wait(ctx, in)
	if err != nil {
		return "", err
	}
	c, err := step(ctx, in.Dir, "c")
	return a + b + "(" + outcome + ")" + c, err
}

func main() {
	// With one attempt, a lease that is lost in the upgrade fails the run and so the test.
	handler := tenure.NewHandler(os.Args[1], tenure.Options{Lease: time.Minute, MaxAttempts: 1}, handle)
	if err := (tenure.Worker{Concurrency: 32}).Run(context.Background(), handler); err != nil {
		log.Fatal(err)
	}
}
