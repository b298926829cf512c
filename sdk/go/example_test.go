package tenure_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

// These need a server, so they are compiled here and run as the scenarios in sdk/testdata/journal.

var errDeclined = errors.New("the card was declined")

func charge(context.Context) (string, error)  { return "", errDeclined }
func invoice(context.Context) (string, error) { return "invoice 1", nil }

func serve[In, Out any](name string, fn func(*tenure.Context, In) (Out, error)) {
	if err := (tenure.Worker{}).Run(context.Background(), tenure.NewHandler(name, tenure.Options{}, fn)); err != nil {
		log.Print(err)
	}
}

func ExampleStep() {
	serve("pay", func(ctx *tenure.Context, _ any) (string, error) {
		receipt, err := tenure.Step(ctx, "card", charge)
		if errors.Is(err, errDeclined) { // On every later pass too: the card is not tried again.
			return tenure.Step(ctx, "invoice", invoice)
		}
		return receipt, err
	})
}

func ExampleContext_WithOptions() {
	serve("pay", func(ctx *tenure.Context, _ any) (string, error) {
		patient := ctx.WithOptions(tenure.StepOptions{Retry: tenure.Retry{Attempts: 8}, Timeout: time.Minute})
		return tenure.Step(patient, "card", charge)
	})
}

func ExampleRace() {
	serve("await_payment", func(ctx *tenure.Context, _ any) (string, error) {
		return tenure.Race(ctx,
			func(ctx *tenure.Context) (string, error) { return tenure.WaitForEvent[string](ctx, "paid", "paid") },
			func(ctx *tenure.Context) (string, error) { return "too late", tenure.Sleep(ctx, "limit", 24*time.Hour) })
	})
}

func ExampleUndo() {
	serve("order", func(ctx *tenure.Context, _ any) (string, error) {
		number, err := tenure.Step(ctx, "invoice", invoice)
		if err != nil {
			return "", err
		}
		tenure.Undo(ctx, "invoice", func(context.Context) error {
			fmt.Println("voiding", number)
			return nil
		})
		return tenure.WaitForEvent[string](ctx, "shipped", "shipped")
	})
}

func ExampleChildren() {
	serve("summarise_all", func(ctx *tenure.Context, pages []string) ([]string, error) {
		return tenure.Children[string](ctx, "pages", "summarise", pages, tenure.Concurrency(20))
	})
}
