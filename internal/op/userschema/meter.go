package userschema

import (
	"context"
	"errors"
)

// Work is counted, not timed, so a verdict does not depend on the machine or its load.
// A unit is about 4 ns of one core.
const (
	// quickWork is what a request may do while it holds a database connection.
	quickWork = 250_000
	// A request's checks may do baseWork in all, and more for each value and each of its bytes.
	baseWork     = 30_000_000
	workPerValue = 2000
	workPerByte  = 28
	// compileWork is for all the schemas that a request brings.
	compileWork = 125_000_000
)

var errWork = errors.New("the budget of work is spent")

// meter counts work, and stops it at a limit or when its context ends.
type meter struct {
	ctx         context.Context
	used, limit int
	// next is when the limit and the context are looked at again.
	next int
}

// stopped is the panic that unwinds metered work, which includes calls back from the library's compiler.
type stopped struct{ cause error }

func (m *meter) spend(units int) {
	if m.used += units; m.used > m.next {
		m.review()
	}
}

func (m *meter) review() {
	if m.used > m.limit {
		panic(stopped{errWork})
	}
	if err := m.ctx.Err(); err != nil {
		panic(stopped{err})
	}
	m.next = min(m.limit, m.used+quickWork)
}

func (m *meter) left() int { return max(m.limit-m.used, 0) }

// catchStop, when deferred, sets err to the cause of a stop.
func catchStop(err *error) {
	switch r := recover().(type) {
	case nil:
	case stopped:
		*err = r.cause
	default:
		panic(r)
	}
}
