// The handlers of bench/journal_test.go.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	tenure "github.com/tenure/tenure/sdk/go"
)

type shape struct {
	Steps int `json:"steps"`
	Size  int `json:"size"`
	Every int `json:"every"`
}

type form struct {
	OK bool `json:"ok"`
}

func agent(ctx *tenure.Context, in shape) (_ any, err error) {
	for i := 1; i <= in.Steps && err == nil; i++ {
		_, err = tenure.Step(ctx, fmt.Sprint("step-", i), func(context.Context) (string, error) { return strings.Repeat("x", in.Size), nil })
		if err == nil && i%in.Every == 0 {
			_, err = tenure.Ask[form](ctx, fmt.Sprint("ask-", i), "Go on?")
		}
	}
	return nil, err
}

func fanOut(ctx *tenure.Context, n int) (int, error) {
	results, err := tenure.Children[int](ctx, "parts", "part", make([]int, n))
	return len(results), err
}

func gather(ctx *tenure.Context, n int) (int, error) {
	branches := make([]func(*tenure.Context) (int, error), n)
	for i := range branches {
		branches[i] = func(ctx *tenure.Context) (int, error) {
			return tenure.Child[int](ctx, fmt.Sprint("part-", i), "part", i)
		}
	}
	results, err := tenure.All(ctx, branches...)
	return len(results), err
}

func main() {
	var options tenure.Options
	err := tenure.Worker{Concurrency: 16}.Run(context.Background(),
		tenure.NewHandler("agent", options, agent), tenure.NewHandler("part", options, func(_ *tenure.Context, n int) (int, error) { return n, nil }),
		tenure.NewHandler("fan_out", options, fanOut), tenure.NewHandler("gather", options, gather))
	if err != nil {
		log.Fatal(err)
	}
}
