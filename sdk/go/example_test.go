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

func run(handler tenure.Handler) {
	if err := (tenure.Worker{}).Run(context.Background(), handler); err != nil {
		log.Print(err)
	}
}

func serve[In, Out any](name string, fn func(*tenure.Context, In) (Out, error)) {
	run(tenure.NewHandler(name, tenure.Options{}, fn))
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

func ExampleThrottle() {
	payments := tenure.Rate{Name: "payments", Limit: 50, Per: time.Second}
	serve("pay", func(ctx *tenure.Context, _ any) (string, error) {
		if err := tenure.Throttle(ctx, "turn", payments, 1); err != nil {
			return "", err
		}
		return tenure.Step(ctx, "card", charge)
	})
}

func ExampleLimit() {
	type order struct {
		Customer string `json:"customer"`
	}
	options := tenure.Options{Limits: []tenure.Limit{{Active: 1, By: "customer"}, {Running: 20}}}
	run(tenure.NewHandler("pay", options, func(ctx *tenure.Context, _ order) (string, error) {
		return tenure.Step(ctx, "card", charge)
	}))
}

func ExampleTrigger() {
	options := tenure.Options{On: []tenure.Trigger{{Event: "run.failed", Handler: "pay"}}}
	run(tenure.NewHandler("alert", options, func(ctx *tenure.Context, failed tenure.TriggerInput) (int, error) {
		return tenure.Step(ctx, "tell", func(context.Context) (int, error) {
			return fmt.Println("run", failed.RunID, "failed:", failed.Error.Message)
		})
	}))
}

func ExampleOptions_cron() {
	options := tenure.Options{Cron: "0 2 * * *", Timezone: "Europe/Paris"}
	run(tenure.NewHandler("nightly_invoice", options, func(ctx *tenure.Context, _ any) (string, error) {
		return tenure.Step(ctx, "invoice", invoice)
	}))
}

func ExampleWrite() {
	serve("count", func(ctx *tenure.Context, _ any) (any, error) {
		return tenure.Step(ctx, "model", func(ctx context.Context) (any, error) {
			for _, word := range []string{"One, ", "two, ", "three."} {
				if err := tenure.Write(ctx, word); err != nil {
					return nil, err
				}
			}
			return nil, tenure.Usage(ctx, map[string]float64{"output_tokens": 3})
		})
	})
}

func ExampleContinueAs() {
	serve("chat", func(ctx *tenure.Context, said []string) (any, error) {
		for turn := range 100 {
			message, err := tenure.WaitForEvent[string](ctx, fmt.Sprint("message ", turn), "message")
			if err != nil {
				return nil, err
			}
			said = append(said, message)
		}
		return nil, tenure.ContinueAs(ctx, said[len(said)-10:])
	})
}

func ExampleClient() {
	ctx := context.Background()
	client, err := tenure.NewClient(tenure.ClientOptions{})
	if err != nil {
		log.Fatal(err)
	}
	run, err := client.Start(ctx, "chat", []string{}, tenure.StartOptions{Key: "customer 17", Event: &tenure.Event{Name: "message", Payload: "Hello"}})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range client.FollowStream(ctx, run.ID, tenure.FollowOptions{}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Step, event.Reset, string(event.Data))
	}
}
