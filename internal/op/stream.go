package op

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Event is one message of a stream.
type Event struct {
	// ID and Name may be empty.
	ID, Name string
	Data     any
}

// End names the event that tells a finished stream from a broken one. An operation that sends none gets one without data.
const End = "end"

// Send writes events to a stream. With none it only keeps the stream open.
type Send func(...Event) error

// Streams lets an operation also answer as server-sent events whose data is a T.
// follow resumes after the event whose id is last, and returns when there will be no more.
func Streams[T, In any](follow func(ctx context.Context, c *Call, in In, last string, send Send) error) Option[In] {
	return func(o *Operation) {
		o.event = reflect.TypeFor[T]()
		o.follow = func(ctx context.Context, c *Call, in any, last string, send Send) error {
			return follow(ctx, c, *in.(*In), last, send)
		}
	}
}

// StreamsByDefault has an operation answer with its stream unless the caller asks for JSON.
func StreamsByDefault[In any]() Option[In] { return func(o *Operation) { o.StreamsByDefault = true } }

// Follow is Invoke for the stream of an operation that has one.
// Once the caller's credential has ended the stream gets no more events, and soon closes.
func (r *Registry) Follow(ctx context.Context, o *Operation, req Request, last string, send Send) *problem.Problem {
	return r.run(ctx, o, req, func(ctx context.Context, c *Call) error {
		watched := c.Caller
		if c.Token != nil { // All of one maker's tokens end with it, so one check serves them.
			watched = c.Token.Maker
		}
		valid, leave := r.followers.join(watched)
		defer leave()
		ctx, end := context.WithCancel(ctx)
		defer end()
		defer context.AfterFunc(valid, end)()
		if c.Token != nil {
			defer time.AfterFunc(time.Until(*c.ExpiresAt), end).Stop()
		}
		err := o.follow(ctx, c, c.input, last, func(events ...Event) error {
			if len(events) > 0 {
				if err := c.Recheck(ctx); err != nil {
					return err
				}
			}
			if send(events...) != nil {
				return context.Canceled
			}
			return nil
		})
		if err != nil && valid.Err() != nil {
			return context.Cause(valid)
		}
		return err
	})
}

const recheckInterval = 2 * time.Second

// followers checks the credentials of open streams, each once however many streams it has.
type followers struct {
	mu           sync.Mutex
	byCredential map[string]*credential
}

type credential struct {
	streams int
	valid   context.Context
	end     context.CancelCauseFunc
}

// join returns a context that ends when the caller's credential does.
func (f *followers) join(c *authz.Caller) (valid context.Context, leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byCredential == nil {
		f.byCredential = map[string]*credential{}
	}
	shared := f.byCredential[c.CredentialID]
	if shared == nil {
		shared = &credential{}
		shared.valid, shared.end = context.WithCancelCause(context.Background())
		f.byCredential[c.CredentialID] = shared
		go shared.watch(c)
	}
	shared.streams++
	return shared.valid, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if shared.streams--; shared.streams == 0 {
			shared.end(nil)
			delete(f.byCredential, c.CredentialID)
		}
	}
}

func (shared *credential) watch(c *authz.Caller) {
	for {
		select {
		case <-shared.valid.Done():
			return
		case <-NextTick(recheckInterval):
		}
		if err := c.Recheck(shared.valid); problem.Is(err, "unauthenticated") {
			shared.end(err)
		}
	}
}

// NextTick fires at the clock's next multiple of the interval. Calls that poll by it do so together, and so can share a statement.
func NextTick(interval time.Duration) <-chan time.Time {
	return time.After(time.Until(time.Now().Truncate(interval).Add(interval)))
}
