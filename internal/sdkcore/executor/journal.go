package executor

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// journal is a worker's copy of a run's journal, up to seq.
type journal struct {
	seq   int64
	byKey map[string]*protocol.JournalEntry
	// order also holds entries that a later one has replaced.
	order []*protocol.JournalEntry
	// parts are by the key of their wait, and then by place.
	parts map[string]map[int]*protocol.JournalEntry
	bytes int
}

func newJournal() *journal {
	return &journal{byKey: map[string]*protocol.JournalEntry{}, parts: map[string]map[int]*protocol.JournalEntry{}}
}

// entryOverhead is about what an entry takes in memory beside its content.
const entryOverhead = 256

func (j *journal) add(e *protocol.JournalEntry) {
	j.seq, j.bytes = e.Seq, j.bytes+entryOverhead+len(e.Value)+len(e.Hint)
	if e.Kind != protocol.EntryPart {
		j.byKey[e.Key], j.order = e, append(j.order, e)
		return
	}
	if j.parts[e.Inside] == nil {
		j.parts[e.Inside] = map[int]*protocol.JournalEntry{}
	}
	j.parts[e.Inside][e.Place] = e
}

// outcome returns the entry of a step or a wait that is over, or nil.
func (j *journal) outcome(key string) *protocol.JournalEntry {
	if e := j.byKey[key]; e != nil && e.Kind != protocol.EntryRetry {
		return e
	}
	return nil
}

const cacheBytes = 256 << 20

// journalCache keeps the journals of runs that may come back, so that a resume fetches only what is new.
type journalCache struct {
	mu     sync.Mutex
	recent *simplelru.LRU[string, *journal]
	bytes  int
}

func newJournalCache() *journalCache {
	c := &journalCache{}
	c.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ string, j *journal) { c.bytes -= j.bytes }) // Only a size below 1 fails.
	return c
}

// take gives a pass a journal of its own, which ends no later than seq.
func (c *journalCache) take(runID string, seq int64) *journal {
	c.mu.Lock()
	defer c.mu.Unlock()
	j, found := c.recent.Peek(runID)
	if c.recent.Remove(runID); !found || j.seq > seq {
		return newJournal()
	}
	return j
}

func (c *journalCache) put(runID string, j *journal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent.Remove(runID); j.seq == 0 || j.bytes > cacheBytes {
		return
	}
	c.recent.Add(runID, j)
	for c.bytes += j.bytes; c.bytes > cacheBytes; {
		c.recent.RemoveOldest()
	}
}
