// Command go is a refund that a person approves. Run it beside "tenure dev".
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	tenure "github.com/tenure/tenure/sdk/go"
)

type request struct {
	OrderID string  `json:"order_id"`
	Amount  float64 `json:"amount"`
}

type approval struct {
	Approved bool `json:"approved"`
}

type result struct {
	Status string `json:"status"`
}

func refund(ctx *tenure.Context, in request) (result, error) {
	// These two steps stand in for calls to a service of yours.
	customer, err := tenure.Step(ctx, "load", func(context.Context) (string, error) { return "customer 17", nil })
	if err != nil {
		return result{}, err
	}
	answer, err := tenure.Ask[approval](ctx, "approve", fmt.Sprintf("Refund %v to %s?", in.Amount, customer))
	if err != nil && !errors.Is(err, tenure.ErrDeclined) {
		return result{}, err
	}
	if !answer.Approved {
		return result{"declined"}, nil
	}
	status, err := tenure.Step(ctx, "pay", func(context.Context) (string, error) {
		fmt.Printf("refunding %v for order %s\n", in.Amount, in.OrderID)
		return "refunded", nil
	})
	return result{status}, err
}

func main() {
	options := tenure.Options{Description: "Refund an order once a person approves.", MCP: true}
	if err := (tenure.Worker{}).Run(context.Background(), tenure.NewHandler("refund", options, refund)); err != nil {
		log.Fatal(err)
	}
}
