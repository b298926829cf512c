// Package userschema checks users' JSON against users' JSON Schemas. It never fetches a $ref.
//
// No schema and no value can make it take long, recurse deeply or hold much memory: past a budget, the answer is a
// refusal that names the cause. Work of more than about a millisecond is done outside any transaction, on the
// tenant's share of the processors.
package userschema

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tenure/tenure/internal/platform/quota"
)

const cacheBytes = 64 << 20

// Checker is what the checks of all requests share.
type Checker struct {
	maxBytes   int
	processors quota.Processors

	mu          sync.Mutex
	cache       *simplelru.LRU[string, *compiled]
	cachedBytes int
}

// NewChecker returns a checker of schemas of at most maxBytes.
func NewChecker(maxBytes int, processors quota.Processors) *Checker {
	c := &Checker{maxBytes: maxBytes, processors: processors}
	// It fails only for a size below 1.
	c.cache, _ = simplelru.NewLRU(math.MaxInt, func(_ string, s *compiled) { c.cachedBytes -= s.bytes })
	return c
}

func (c *Checker) cached(schema []byte) *compiled {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, _ := c.cache.Get(string(schema))
	return s
}

func (c *Checker) keep(schema []byte, s *compiled) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache.Remove(string(schema))
	c.cache.Add(string(schema), s)
	for c.cachedBytes += s.bytes; c.cachedBytes > cacheBytes; {
		c.cache.RemoveOldest()
	}
}
