package op_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/platform/quota"
)

func TestOnlyATenantsOwnLargeBodiesWaitForItsShareOfTheProcessors(t *testing.T) {
	type note struct {
		Text string `json:"text" maxBytes:"1000000"`
	}
	const small, large = 1 << 10, 512 << 10
	for name, c := range map[string]struct {
		tenant, group string
		size          int
		waits         bool
	}{
		"its large body":       {"busy", "notes", large, true},
		"its small body":       {"busy", "notes", small, false},
		"its large lease call": {"busy", "leases", large, false},
		"another's large body": {"other", "notes", large, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := op.NewRegistry(limits.Default(), slog.New(slog.DiscardHandler))
				echo := op.Define(op.Spec{ID: "echo", Route: "POST /v1/echo", Group: c.group, Summary: "Echo.", Needs: authz.Nothing, Effect: op.Read},
					func(_ context.Context, _ *op.Call, in note) (note, error) { return in, nil })
				if err := r.Add(echo); err != nil {
					t.Fatal(err)
				}
				busy := quota.Claimant{Tenant: "busy"}
				for r.Processors.TryAcquire(busy, 1) {
				}
				answered := make(chan op.Response, 1)
				go func() {
					ctx := quota.WithClaimant(t.Context(), quota.Claimant{Tenant: c.tenant})
					response, p := r.Invoke(ctx, echo, op.Request{Surface: op.REST, Body: []byte(`{"text":"` + strings.Repeat("a", c.size) + `"}`)})
					if p != nil {
						t.Error(p)
					}
					answered <- response
				}()
				synctest.Wait()
				if waits := len(answered) == 0; waits != c.waits {
					t.Errorf("it waits: %v", waits)
				}
				r.Processors.Release(busy, 1)
				if got, _ := (<-answered).Value.(note); len(got.Text) != c.size {
					t.Errorf("%d bytes came back", len(got.Text))
				}
			})
		})
	}
}
