package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

type node struct {
	Kind  string `json:"kind"`
	Key   string `json:"key"`
	MS    int    `json:"ms"`
	Nodes []node `json:"nodes"`
}

// program takes its input untyped, since a schema cannot be derived from a recursive type.
func program(ctx *tenure.Context, input json.RawMessage) (string, error) {
	var in struct {
		Log  string
		Node node
	}
	if err := json.Unmarshal(input, &in); err != nil {
		return "", err
	}
	return run{ctx, in.Log}.evaluate(in.Node)
}

func (r run) evaluate(n node) (string, error) {
	step := func(work func() (string, error)) (string, error) {
		return tenure.Step(r.Context, n.Key, func(context.Context) (string, error) {
			r.note("run " + n.Key)
			return work()
		})
	}
	switch n.Kind {
	case "step":
		return step(func() (string, error) {
			time.Sleep(rand.N(20 * time.Millisecond))
			return fmt.Sprint(n.Key, "=", rand.Int()), nil
		})
	case "catch":
		value, err := step(func() (string, error) { return n.Key + "=ok", []error{nil, errDown}[rand.IntN(2)] })
		if errors.Is(err, errDown) {
			return n.Key + "=failed", nil
		}
		return value, err
	case "sleep":
		return n.Key, tenure.Sleep(r.Context, n.Key, time.Duration(n.MS)*time.Millisecond)
	case "event":
		return n.Key, errorOf(r.event(n.Key, n.Key))
	case "seq":
		var values []string
		for _, inner := range n.Nodes {
			value, err := r.evaluate(inner)
			if err != nil {
				return "", err
			}
			values = append(values, value)
		}
		return strings.Join(values, ","), nil
	case "all":
		values, err := tenure.All(r.Context, r.branches(n.Nodes)...)
		return strings.Join(values, ","), err
	case "race":
		return tenure.Race(r.Context, r.branches(n.Nodes)...)
	}
	value, err := r.evaluate(n.Nodes[0])
	if err != nil {
		return "", err
	}
	r.note("saw " + n.Key + " " + value)
	return step(func() (string, error) { return value, nil })
}

func (r run) branches(nodes []node) (branches []func(*tenure.Context) (string, error)) {
	for _, n := range nodes {
		branches = append(branches, func(ctx *tenure.Context) (string, error) { return r.in(ctx).evaluate(n) })
	}
	return branches
}
