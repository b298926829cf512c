// The scenario of sdk/workers_test.go. A step notes its key in DIR/effects, and stays while DIR/hold-KEY exists.
// IDLE_HANDLERS adds that many handlers that do nothing.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

type input struct {
	Dir string `json:"dir"`
}

type form struct {
	Name string `json:"name"`
}

func work(dir, key string) (string, error) {
	effects, err := os.OpenFile(filepath.Join(dir, "effects"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return "", err
	}
	defer effects.Close()
	fmt.Fprintln(effects, key)
	for ; ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(dir, "hold-"+key)); err != nil {
			return key, nil
		}
	}
}

func scenario(ctx *tenure.Context, in input) (map[string]string, error) {
	var done string
	steps := func(keys ...string) error {
		for _, key := range keys {
			result, err := tenure.Step(ctx, key, func(context.Context) (string, error) { return work(in.Dir, key) })
			if err != nil {
				return err
			}
			done += result
		}
		return nil
	}
	if err := steps("a", "b"); err != nil {
		return nil, err
	}
	answer, err := tenure.Ask[form](ctx, "name", "Who is it for?")
	if err == nil {
		err = steps("c", "d", "e")
	}
	return map[string]string{"done": done, "name": answer.Name, "traceparent": ctx.Traceparent()}, err
}

func main() {
	options := tenure.Options{MCP: true, Lease: 3 * time.Second, InitialBackoff: 10 * time.Millisecond}
	handlers := []tenure.Handler{tenure.NewHandler("scenario", options, scenario)}
	idle, _ := strconv.Atoi(os.Getenv("IDLE_HANDLERS"))
	for i := range idle {
		handlers = append(handlers, tenure.NewHandler(fmt.Sprint("idle-", i), tenure.Options{}, func(*tenure.Context, any) (any, error) { return i, nil }))
	}
	if err := (tenure.Worker{Concurrency: 2}).Run(context.Background(), handlers...); err != nil {
		log.Fatal(err)
	}
}
