// The Go worker of the journal's scenarios. README.md says what they have in common.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

// run is a handler's context with the file of its effects.
type run struct {
	*tenure.Context
	log string
}

func (r run) in(ctx *tenure.Context) run { return run{ctx, r.log} }

func (r run) count(word string) int {
	text, _ := os.ReadFile(r.log)
	return len(slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line != word }))
}

// note returns how often the word is there now.
func (r run) note(word string) int {
	if file, err := os.OpenFile(r.log, os.O_APPEND|os.O_WRONLY, 0); err == nil {
		fmt.Fprintln(file, word)
		file.Close()
	}
	return r.count(word)
}

func (r run) await(ctx context.Context, word string) error {
	for r.count(word) == 0 && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	return ctx.Err()
}

var errDown = errors.New("the service is down")

// step notes its key, fails on that many calls, and then gives its key.
func (r run) step(key string, failures int) (string, error) {
	return tenure.Step(r.Context, key, func(context.Context) (string, error) {
		if r.note(key) <= failures {
			return "", fmt.Errorf("calling %s: %w", key, errDown)
		}
		return key, nil
	})
}

const always = 1 << 30

func (r run) steps(keys ...string) (last string, err error) {
	for _, key := range keys {
		if last, err = r.step(key, 0); err != nil {
			break
		}
	}
	return last, err
}

// awaiting is a step that ends once the word is noted.
func (r run) awaiting(key, word string) (string, error) {
	return tenure.Step(r.Context, key, func(ctx context.Context) (string, error) { return key, r.await(ctx, word) })
}

func (r run) replay() error { return tenure.Sleep(r.Context, "replay", 1500*time.Millisecond) }

func (r run) event(key, name string) (any, error) {
	return tenure.WaitForEvent[any](r.Context, key, name)
}

// join runs n branches to their ends, and returns their values and the first one's error.
func join[T any](n int, branch func(i int) (T, error)) ([]T, error) {
	values, failures := make([]T, n), make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { values[i], failures[i] = branch(i) })
	}
	all.Wait()
	for _, err := range failures {
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func both(a, b func() error) error {
	_, err := join(2, func(i int) (any, error) { return nil, []func() error{a, b}[i]() })
	return err
}

func errorOf[T any](_ T, err error) error { return err }

type scenario struct {
	options tenure.Options
	handler func(run) (any, error)
}

func main() {
	handlers := []tenure.Handler{
		tenure.NewHandler("double", tenure.Options{}, func(_ *tenure.Context, n int) (int, error) {
			if n < 0 {
				return 0, tenure.Permanent("negative", errors.New("the number is negative"))
			}
			return 2 * n, nil
		}),
		tenure.NewHandler("spend", tenure.Options{}, func(ctx *tenure.Context, tokens float64) (any, error) {
			return nil, tenure.Usage(ctx, map[string]float64{"tokens": tokens})
		}),
		tenure.NewHandler("watcher", tenure.Options{On: []tenure.Trigger{{Event: "run.failed", Handler: "failure_fires_a_trigger"}}},
			func(_ *tenure.Context, in tenure.TriggerInput) (string, error) {
				return strings.Join([]string{in.Event, in.Handler, in.Error.Code, in.RunID}, " "), nil
			}),
		tenure.NewHandler("leap_day", tenure.Options{Cron: "0 2 29 2 *", Timezone: "Europe/Paris", Limits: []tenure.Limit{{Active: 1, By: "customer"}, {Running: 5}}},
			func(*tenure.Context, any) (any, error) { return nil, nil }),
		tenure.NewHandler("program", tenure.Options{MaxAttempts: 1000, Lease: 3 * time.Second, InitialBackoff: 10 * time.Millisecond, MaxBackoff: 10 * time.Millisecond}, program),
	}
	type input struct {
		Log string `json:"log"`
	}
	all := scenarios()
	maps.Copy(all, agentScenarios())
	for name, s := range all {
		s.options.InitialBackoff = 10 * time.Millisecond
		handlers = append(handlers, tenure.NewHandler(name, s.options, func(ctx *tenure.Context, in input) (any, error) { return s.handler(run{ctx, in.Log}) }))
	}
	if err := (tenure.Worker{Concurrency: 64}).Run(context.Background(), handlers...); err != nil {
		log.Fatal(err)
	}
}
