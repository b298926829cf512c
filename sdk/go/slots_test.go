package tenure

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

func versionsOf(names string) (handlers []handlerVersion) {
	for name := range strings.FieldsSeq(names) {
		handlers = append(handlers, handlerVersion{name, 1})
	}
	return handlers
}

func leasesOf(names string) (leases []protocol.Lease) {
	for _, h := range versionsOf(names) {
		leases = append(leases, protocol.Lease{Handler: h.name, HandlerVersion: h.version})
	}
	return leases
}

func describePoll(poll *protocol.Poll) string {
	if poll == nil {
		return ""
	}
	var words []string
	for _, h := range poll.Handlers {
		words = append(words, fmt.Sprint(h.Handler, h.Slots))
	}
	if slices.Sort(words); poll.WaitSeconds == shortPollSeconds {
		words = append(words, "short")
	}
	return strings.Join(words, " ")
}

func TestPollsOpenOnlyWhenTheyAreNeeded(t *testing.T) {
	s, first := newSlots(versionsOf("a b c d"), 2)
	open := map[string]*protocol.Poll{describePoll(first): first}
	for i, step := range []struct{ answer, leases, release, opens string }{
		{answer: "a2 b2 c2 d2", leases: "a", opens: "a1 b2 c2 d2"},
		{release: "a", opens: "a1"},
		{answer: "a1 b2 c2 d2", leases: "b b c c d d", opens: "a1"},
		{release: "b", opens: "b1"},
		{release: "b"},
		{release: "c", opens: "b1 c1 short"},
		{release: "d"},
		{answer: "b1", leases: "b", opens: "d1"},
		{answer: "d1"},
		{answer: "b1 c1 short", opens: "b1 c1 d1"},
	} {
		var next *protocol.Poll
		if step.release != "" {
			next = s.release(handlerVersion{step.release, 1})
		} else {
			next = s.answered(open[step.answer], leasesOf(step.leases))
		}
		if open[step.opens] = next; describePoll(next) != step.opens {
			t.Fatalf("step %d opened %q, and not %q", i, describePoll(next), step.opens)
		}
	}
}

func TestNoSlotIsLostOrLeftWaitingForLong(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		handlers, concurrency := versionsOf("a b c d e f g")[:1+random.IntN(7)], 1+random.IntN(3)
		s, next := newSlots(handlers, concurrency)
		var open []*protocol.Poll
		var running []handlerVersion
		for range 200 {
			if next != nil {
				open = append(open, next)
			}
			slots, named, short := maps.Clone(s.free), map[handlerVersion]bool{}, false
			for _, poll := range open {
				short = short || poll.WaitSeconds == shortPollSeconds
				for _, asked := range poll.Handlers {
					h := handlerVersion{asked.Handler, 1}
					slots[h], named[h] = slots[h]+asked.Slots, true
				}
			}
			for _, h := range running {
				slots[h]++
			}
			for _, h := range handlers {
				if slots[h] != concurrency || len(open) > maxPolls || (s.free[h] > 0 && !named[h] && !short) {
					t.Fatalf("seed %d: %s has %d of %d slots, with %d free and %d polls open", seed, h.name, slots[h], concurrency, s.free[h], len(open))
				}
			}

			i := random.IntN(len(open) + len(running))
			if i < len(running) {
				next = s.release(running[i])
				running = slices.Delete(running, i, i+1)
				continue
			}
			i -= len(running)
			var leased string
			for _, asked := range open[i].Handlers {
				if random.IntN(3) == 0 {
					leased += strings.Repeat(asked.Handler+" ", 1+random.IntN(asked.Slots))
				}
			}
			next = s.answered(open[i], leasesOf(leased))
			open, running = slices.Delete(open, i, i+1), append(running, versionsOf(leased)...)
		}
	}
}
