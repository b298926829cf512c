package op

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
)

// RateLimited is the code of a refusal for calling too often.
const RateLimited = "rate_limited"

// Rates bound calls a second at one instance, with a burst of one second's worth. Zero is no bound.
type Rates struct {
	Tenant, Subject float64
	// Operations holds, by id, how often one tenant may call an operation.
	Operations map[string]float64
}

type throttle struct {
	Rates
	mu      sync.Mutex
	buckets *simplelru.LRU[bucket, *rate.Limiter]
}

type bucket struct{ tenant, subject, operation string }

func (b bucket) String() string {
	switch {
	case b.subject != "":
		return fmt.Sprintf("subject %q", b.subject)
	case b.operation != "":
		return fmt.Sprintf("%s by tenant %q", b.operation, b.tenant)
	}
	return fmt.Sprintf("tenant %q", b.tenant)
}

// LimitRates turns rate limits on, once all operations are added.
func (r *Registry) LimitRates(rates Rates) (err error) {
	for id := range rates.Operations {
		if o := r.byID[id]; o == nil || o.Internal {
			return fmt.Errorf("--rate-operation: there is no operation %q: /v1/contract/catalog lists them", id)
		}
	}
	if rates.Tenant > 0 || rates.Subject > 0 || len(rates.Operations) > 0 {
		r.throttle = &throttle{Rates: rates}
		r.throttle.buckets, err = simplelru.NewLRU[bucket, *rate.Limiter](100_000, nil)
	}
	return err
}

// Throttle counts a call against every rate that bounds it, or against none if one refuses it.
func (r *Registry) Throttle(c *authz.Caller, operation string) error {
	t := r.throttle
	if t == nil || c == nil || r.byID[operation].Internal {
		return nil
	}
	rates := map[bucket]float64{{tenant: c.Tenant, operation: operation}: t.Operations[operation]}
	// Lease calls are exempt from the general limits: a worker that cannot renew or end its lease would repeat the work.
	if !r.byID[operation].KeepsLease() {
		rates[bucket{tenant: c.Tenant}], rates[bucket{tenant: c.Tenant, subject: c.Subject}] = t.Tenant, t.Subject
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	var toCharge []*rate.Limiter
	for b, perSecond := range rates {
		if perSecond <= 0 {
			continue
		}
		limiter, ok := t.buckets.Get(b)
		if !ok {
			limiter = rate.NewLimiter(rate.Limit(perSecond), int(math.Ceil(perSecond)))
			t.buckets.Add(b, limiter)
		}
		if lacking := 1 - limiter.TokensAt(now); lacking > 0 {
			p := problem.New(http.StatusTooManyRequests, RateLimited, "%s is over its rate of %v calls a second", b, perSecond)
			p.RetryAfter = time.Duration(math.Ceil(lacking/perSecond)) * time.Second
			return p
		}
		toCharge = append(toCharge, limiter)
	}
	for _, limiter := range toCharge {
		limiter.AllowN(now, 1)
	}
	return nil
}
