package userschema

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/quota"
)

// Checks are those of one request, which share a budget. They are for one goroutine.
type Checks struct {
	checker *Checker
	ctx     context.Context
	tenant  string
	// valueWork and schemaWork are what is left of the budgets.
	valueWork, schemaWork int
	// schemas are those that the request has used, and last the latest, which a batch uses again.
	schemas map[string]*schemaUse
	last    *schemaUse
	// ready is the compiled form of readyFor. Only one is held, since each may be large.
	ready    *compiled
	readyFor *schemaUse

	// attempt counts the tries of a transaction, and is 0 outside one.
	attempt int
	// quickWork is what the attempt may still do, and pending the checks that did not fit in it.
	quickWork int
	pending   []check
	verdicts  map[checkKey]error
}

// schemaUse is a schema within one request.
type schemaUse struct {
	text []byte
	// refusal is why a stored schema did not compile. A batch need not find that out for each value.
	refusal error
}

// check is a value to check or, if accept is set, a schema to accept.
type check struct {
	location string
	schema   *schemaUse
	value    []byte
	accept   bool
}

type checkKey struct {
	location string
	schema   *schemaUse
	value    [sha256.Size]byte
}

func (c check) key() checkKey { return checkKey{c.location, c.schema, sha256.Sum256(c.value)} }

// Direct returns checks that are done at once, for a caller that holds no database connection.
func (c *Checker) Direct(ctx context.Context) *Checks {
	return &Checks{
		checker: c, ctx: ctx, tenant: quota.ClaimantOf(ctx).Tenant,
		valueWork: baseWork, schemaWork: compileWork, schemas: map[string]*schemaUse{},
	}
}

// For names the tenant whose share does the slow checks, where the context has no claimant or another.
func (s *Checks) For(tenant string) *Checks {
	s.tenant = tenant
	return s
}

var errPending = errors.New("a check is to be done outside the transaction")

// maxAttempts ends the retries of a transaction that has something new to check each time.
const maxAttempts = 8

// Around runs a transaction that makes checks. If some would take long, it does them once the
// transaction has rolled back, and then runs it again with their verdicts at hand.
//
// The transaction must roll back unless Settled returns nil just before its commit.
func (c *Checker) Around(ctx context.Context, transaction func(*Checks) error) error {
	s := c.Direct(ctx)
	for {
		s.attempt, s.quickWork, s.pending = s.attempt+1, quickWork, nil
		if err := transaction(s); s.pending == nil {
			return err
		}
		if s.verdicts == nil {
			s.verdicts = map[checkKey]error{}
		}
		for _, pending := range s.pending {
			verdict := s.slowly(pending)
			if verdict != nil && problem.As(verdict) == nil {
				return verdict
			}
			s.verdicts[pending.key()] = verdict
		}
	}
}

// Settled returns an error if any check has been put off.
func (s *Checks) Settled() error {
	if s.pending != nil {
		return errPending
	}
	return nil
}

// Accept refuses a schema that cannot be used. location names it in the request.
func (s *Checks) Accept(location string, schema []byte) error {
	if len(schema) > s.checker.maxBytes {
		return problem.TooLarge(location, len(schema), s.checker.maxBytes)
	}
	return s.do(check{location: location, schema: s.use(schema), accept: true})
}

// Check refuses a value that does not fit the schema. Without a schema, all fit.
func (s *Checks) Check(location string, schema, value []byte) error {
	if schema == nil {
		return nil
	}
	return s.do(check{location: location, schema: s.use(schema), value: value})
}

func (s *Checks) use(schema []byte) *schemaUse {
	if s.last == nil || !bytes.Equal(s.last.text, schema) {
		if s.last = s.schemas[string(schema)]; s.last == nil {
			s.last = &schemaUse{text: schema}
			s.schemas[string(schema)] = s.last
		}
	}
	return s.last
}

func (s *Checks) do(c check) error {
	if s.verdicts != nil {
		if verdict, known := s.verdicts[c.key()]; known {
			return verdict
		}
	}
	if s.attempt == 0 {
		s.quickWork = quickWork
	}
	if done, verdict := s.quickly(c); done {
		return verdict
	}
	switch s.attempt {
	case 0:
		return s.slowly(c)
	case maxAttempts:
		return s.fully(c) // Waiting for a share would hold the connection for longer.
	case 1:
		// Most requests have one value, and stopping now saves writing it twice.
		s.pending = append(s.pending, c)
		return errPending
	}
	// A batch goes on as if the value fitted, so that one attempt finds all that is pending.
	s.pending = append(s.pending, c)
	return nil
}

func (s *Checks) slowly(c check) (verdict error) {
	if err := s.checker.processors.Run(s.ctx, s.tenant, func() { verdict = s.fully(c) }); err != nil {
		return err
	}
	return verdict
}

// allowance is what a value may take of the request's budget.
func (s *Checks) allowance(c check) int { return s.valueWork + workPerValue + workPerByte*len(c.value) }

// quickly tries a check with what is left of the attempt's quick work.
func (s *Checks) quickly(c check) (done bool, verdict error) {
	if s.quickWork == 0 {
		return false, nil
	}
	m := &meter{ctx: s.ctx, limit: s.quickWork}
	defer func() { s.quickWork = m.left() }()
	schema, err := s.compiled(c, m)
	if err != nil || c.accept {
		return !errors.Is(err, errWork), err
	}
	before := m.used
	m.limit = min(m.limit, before+s.allowance(c))
	m.next = 0
	verdict = evaluate(schema.root, c.location, c.value, m)
	if m.used > m.limit {
		return false, nil
	}
	if s.attempt == 0 { // A transaction would pay again at each attempt, and does too little to matter.
		s.valueWork = min(s.allowance(c)-(m.used-before), baseWork)
	}
	return true, verdict
}

func (s *Checks) fully(c check) error {
	m := &meter{ctx: s.ctx, limit: compileWork}
	if c.accept {
		m.limit = s.schemaWork
	}
	schema, err := s.compiled(c, m)
	if c.accept {
		s.schemaWork = m.left()
	}
	if errors.Is(err, errWork) {
		err = problem.Invalid(c.schemaLocation(),
			"takes more work to compile than a request may do: use fewer or shallower subschemas, fewer references, or smaller patterns")
	}
	if !c.accept && problem.As(err) != nil {
		c.schema.refusal = err
	}
	if err != nil || c.accept {
		return err
	}
	m = &meter{ctx: s.ctx, limit: s.allowance(c)}
	err = evaluate(schema.root, c.location, c.value, m)
	// What a value leaves of its own part is not passed on, so that no later one can take very long.
	s.valueWork = min(m.left(), baseWork)
	return err
}

func (c check) schemaLocation() string {
	if c.accept {
		return c.location
	}
	return "schema"
}

func (s *Checks) compiled(c check, m *meter) (schema *compiled, err error) {
	switch {
	case c.schema.refusal != nil:
		return nil, c.schema.refusal
	case c.schema == s.readyFor:
		return s.ready, nil
	}
	if schema = s.checker.cached(c.schema.text); schema == nil {
		if schema, err = compile(c.schemaLocation(), c.schema.text, m); err != nil {
			return nil, err
		}
		s.checker.keep(c.schema.text, schema)
	}
	s.ready, s.readyFor = schema, c.schema
	return schema, nil
}
