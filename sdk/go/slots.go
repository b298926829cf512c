package tenure

import (
	"sync"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

const (
	// The server's bounds on one poll.
	maxHandlersInPoll = 1000
	maxSlots          = 1_000_000

	// With two polls open, a run finds one of them while the other is being answered.
	usualPolls = 2
	maxPolls   = 4

	longPollSeconds  = 30
	shortPollSeconds = 1
)

type handlerVersion struct {
	name    string
	version int
}

// slots decides when a poll opens and what it asks for. docs/journal.md gives the rules.
//
// A slot is free, named by one open poll, or filled by a run, so no lease ever waits for one.
// Each method returns the poll that its caller must now open, or nil.
type slots struct {
	mu sync.Mutex
	// free has no zeros. named counts the open polls that name each handler.
	free, named map[handlerVersion]int
	open        int
	shortIsOpen bool
}

func newSlots(handlers []handlerVersion, concurrency int) (*slots, *protocol.Poll) {
	s := &slots{free: map[handlerVersion]int{}, named: map[handlerVersion]int{}}
	for _, h := range handlers {
		s.free[h] = min(concurrency, maxSlots)
	}
	return s, s.next()
}

// release frees the slot of a run.
func (s *slots) release(h handlerVersion) *protocol.Poll {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free[h]++
	return s.next()
}

// answered frees the slots of a poll that its leases have not filled.
func (s *slots) answered(poll *protocol.Poll, leases []protocol.Lease) *protocol.Poll {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	for _, asked := range poll.Handlers {
		h := handlerVersion{asked.Handler, asked.HandlerVersion}
		s.free[h] += asked.Slots
		s.named[h]--
	}
	for _, l := range leases {
		h := handlerVersion{l.Handler, l.HandlerVersion}
		if s.free[h]--; s.free[h] == 0 {
			delete(s.free, h)
		}
	}
	if poll.WaitSeconds == shortPollSeconds {
		s.shortIsOpen = false
	}
	if len(leases) == 0 && s.shortIsOpen {
		return nil // These slots join the short poll's when that ends, so an idle worker's polls merge.
	}
	return s.next()
}

func (s *slots) next() *protocol.Poll {
	if len(s.free) == 0 || s.open == maxPolls || (s.open >= usualPolls && !s.someHandlerIsUnnamed()) {
		return nil
	}
	poll := &protocol.Poll{Handlers: make([]protocol.FreeSlots, 0, len(s.free)), WaitSeconds: longPollSeconds}
	for h, n := range s.free {
		poll.Handlers = append(poll.Handlers, protocol.FreeSlots{Handler: h.name, HandlerVersion: h.version, Slots: n})
		s.named[h]++
	}
	clear(s.free)
	// No further poll can open, so one must end soon and take up the slots that are freed meanwhile.
	if s.open++; s.open == maxPolls && !s.shortIsOpen {
		poll.WaitSeconds, s.shortIsOpen = shortPollSeconds, true
	}
	return poll
}

func (s *slots) someHandlerIsUnnamed() bool {
	for h := range s.free {
		if s.named[h] == 0 {
			return true
		}
	}
	return false
}
