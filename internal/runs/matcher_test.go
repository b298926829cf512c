package runs

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
)

func TestWaitForASlotEndsWithASlotWithSilenceOrAtItsLimit(t *testing.T) {
	const wait, patience, pollEvery = 1000 * time.Millisecond, 100 * time.Millisecond, 60 * time.Millisecond
	for name, c := range map[string]struct {
		// polls holds the free slots of each of a worker's next polls. One with none stands for a slot that another caller got.
		polls    []int
		reserved bool
		took     time.Duration
	}{
		"the worker has gone":          {nil, false, patience},
		"it goes after two polls":      {[]int{0, 0}, false, 2*pollEvery + patience},
		"its third poll has a slot":    {[]int{0, 0, 1}, true, 3 * pollEvery},
		"others get each of its slots": {make([]int, 20), false, wait},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMatcher(nil)
				poll := func(free int) { m.open(&authz.Caller{}, Taker{}, map[string]int{"q": free}) }
				poll(0)
				m.note("q", func(q *queue) { q.receivers = 1 }) // So that it does not poll Temporal.
				for i, free := range c.polls {
					time.AfterFunc(time.Duration(i+1)*pollEvery, func() { poll(free) })
				}
				began := time.Now()
				reserved := m.reserve(t.Context(), "q", wait, patience) != nil
				if took := time.Since(began); reserved != c.reserved || took != c.took {
					t.Errorf("reserved %v after %v, want %v after %v", reserved, took, c.reserved, c.took)
				}
			})
		})
	}
}
