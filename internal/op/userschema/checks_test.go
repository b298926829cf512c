package userschema

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/quota"
)

var (
	numbers    = []byte(`{"items":{"type":"number"}}`)
	longList   = []byte("[" + joined(50_000, "1") + "]")
	wrongAtEnd = []byte("[" + joined(50_000, "1") + `,"x"]`)
)

func newChecker() *Checker { return NewChecker(64<<10, quota.NewProcessors()) }

// attempts runs a transaction that commits if work succeeds, and counts how often it began.
func attempts(ctx context.Context, t *testing.T, c *Checker, work func(*Checks) error) (count int, err error) {
	commits := 0
	err = c.Around(ctx, func(s *Checks) error {
		count++
		if err := errors.Join(work(s), s.Settled()); err != nil {
			return err
		}
		commits++
		return nil
	})
	if (commits == 1) != (err == nil) || commits > 1 {
		t.Errorf("%d commits, and then %v", commits, err)
	}
	return count, err
}

func TestOnlyQuickChecksAreDoneInATransaction(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name     string
		work     func(*Checks) error
		attempts int
		cause    string
	}{
		{"a small value", func(s *Checks) error { return s.Check("input", numbers, []byte("[1]")) }, 1, ""},
		{"a small wrong value", func(s *Checks) error { return s.Check("input", numbers, []byte("[null]")) }, 1, "input[0]"},
		{"a small question", func(s *Checks) error {
			return s.AcceptQuestion("schema", []byte(`{"type":"object","required":["ok"],"properties":{"ok":{"type":"boolean"},"why":{"type":"string"}}}`))
		}, 1, ""},
		{"a large value", func(s *Checks) error { return s.Check("input", numbers, longList) }, 2, ""},
		{"a large wrong value", func(s *Checks) error { return s.Check("input", numbers, wrongAtEnd) }, 2, "input[50000]"},
		{"a large schema", func(s *Checks) error { return s.Accept("schema", []byte(models)) }, 2, ""},
		{"a large stored schema", func(s *Checks) error { return s.Check("input", []byte(models), []byte("{}")) }, 2, "input.id: is required"},
		{"a batch", func(s *Checks) error {
			for i := range 20 {
				if err := s.Check(fmt.Sprint("input", i), numbers, longList); err != nil {
					return err
				}
			}
			return s.Check("last", numbers, wrongAtEnd)
		}, 3, "last[50000]"},
		{"a refusal that the transaction outlives", func(s *Checks) error {
			if err := s.Check("input", numbers, wrongAtEnd); problem.As(err) == nil {
				return errors.New("it was not refused")
			}
			return nil
		}, 2, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			count, err := attempts(t.Context(), t, newChecker(), c.work)
			if c.cause != "" {
				wantRefusal(t, err, c.cause)
			}
			if count != c.attempts || (err == nil) != (c.cause == "") {
				t.Errorf("%d attempts gave %v, want %d", count, err, c.attempts)
			}
		})
	}
}

func TestVerdictIsNotUsedForAnotherSchemaOrValue(t *testing.T) {
	t.Parallel()
	for _, second := range [][2][]byte{{[]byte(`{"items":{"type":"string"}}`), longList}, {numbers, wrongAtEnd}} {
		now := [2][]byte{numbers, longList}
		_, err := attempts(t.Context(), t, newChecker(), func(s *Checks) error {
			defer func() { now = second }()
			return s.Check("input", now[0], now[1])
		})
		wantRefusal(t, err, "got ")
	}
}

func TestTransactionWhoseValueAlwaysChangesEnds(t *testing.T) {
	t.Parallel()
	value := string(longList)
	count, err := attempts(t.Context(), t, newChecker(), func(s *Checks) error {
		value += " "
		return s.Check("input", numbers, []byte(value))
	})
	if count != maxAttempts || err != nil {
		t.Errorf("%d attempts gave %v", count, err)
	}
}

func TestValuesOfOneRequestShareABudget(t *testing.T) {
	t.Parallel()
	schema, slow := []byte(`{"not":{"pattern":"^(?=(a+)+$)"}}`), []byte(`"`+strings.Repeat("a", 17)+`!"`)
	checks := newChecker().Direct(t.Context())
	passed := 0
	for passed < 1000 && checks.Check("input", schema, slow) == nil {
		passed++
	}
	if passed == 0 || passed == 1000 {
		t.Errorf("%d slow values passed", passed)
	}
	if err := checks.Check("input", numbers, longList); err != nil {
		t.Errorf("an ordinary value after them: %v", err)
	}
}

func TestTenantThatUsesItsShareDelaysOnlyItsOwnSlowChecks(t *testing.T) {
	t.Parallel()
	c, busy := newChecker(), quota.Claimant{Tenant: "busy"}
	for c.processors.TryAcquire(busy, 1) {
		defer c.processors.Release(busy, 1)
	}
	check := func(ctx context.Context, value []byte, then func()) error {
		_, err := attempts(ctx, t, c, func(s *Checks) error {
			defer then()
			return s.Check("input", numbers, value)
		})
		return err
	}
	if err := check(quota.WithClaimant(t.Context(), quota.Claimant{Tenant: "other"}), longList, func() {}); err != nil {
		t.Errorf("another tenant's slow check: %v", err)
	}
	ctx, hangUp := context.WithCancel(quota.WithClaimant(t.Context(), quota.Claimant{Tenant: "busy", Urgent: true}))
	defer hangUp()
	if err := check(ctx, []byte("[1]"), func() {}); err != nil {
		t.Errorf("its own quick check: %v", err)
	}
	// It would pass, if it did not wait until its caller hangs up.
	if err := check(ctx, longList, func() { time.AfterFunc(200*time.Millisecond, hangUp) }); !errors.Is(err, context.Canceled) {
		t.Errorf("its own slow check: %v", err)
	}
}

func TestErrorsNameTheirPlace(t *testing.T) {
	t.Parallel()
	for _, s := range []sample{
		{"a name", `{"properties":{"a":{"propertyNames":{"maxLength":1}}}}`, `{"a":{"b":1,"cd":2}}`, "input.a: maxLength: got 2, want 1"},
		{"an escaped name", `{"properties":{"ab":{"items":false}}}`, `{"x":[[]],"\u0061b":[1]}`, "input.ab[0]: false schema"},
		{"a huge number", `{}`, `{"a":[1e1001]}`, "input.a[0]: has more than 1000 digits"},
		{"a repeated name", `{}`, `{"a":1,"a":2}`, "input: is not valid JSON"},
		{"no value", `{}`, ``, "input: is not valid JSON"},
		{"a lookahead", `{"pattern":"^(?!x)"}`, `"x"`, "input: 'x' does not match pattern '^(?!x)'"},
		{"a bad pattern", `{"pattern":"(?=x"}`, `"x"`, "schema.pattern: '(?=x' is not valid regex: a ( has no )"},
		{"a schema as a value", `{"$ref":"https://json-schema.org/draft/2020-12/schema"}`, `{"not":{"minItems":-1}}`, "input.not.minItems: minimum"},
		{"a recursive anchor", `{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"maxItems":1,"$ref":"list",` +
			`"$defs":{"list":{"$id":"list","$recursiveAnchor":true,"items":{"$recursiveRef":"#"}}}}`, `[[1,2]]`, "input[0]: maxItems"},
	} {
		t.Run(s.name, func(t *testing.T) { wantRefusal(t, checkOnce(t, s.schema, s.value), s.cause) })
	}
}
