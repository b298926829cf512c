package op

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
)

const (
	// A body has this long to arrive, plus a second for each slowestRate bytes received.
	bodyGracePeriod = 5 * time.Second
	slowestRate     = 128 << 10
)

// ReadBody reads a request's body, up to the limit. A large body holds part of its
// tenant's share of memory until the request ends, and a slow one is cut off.
func (r *Registry) ReadBody(w http.ResponseWriter, req *http.Request) ([]byte, error) {
	limit := int64(r.Limits.BodyBytes)
	switch {
	case req.ContentLength > limit:
		return nil, problem.TooLarge("body", int(req.ContentLength), int(limit))
	case req.Body == http.NoBody:
		return nil, nil
	}
	paced := &pacedReader{http.MaxBytesReader(w, req.Body, limit), http.NewResponseController(w), time.Now().Add(bodyGracePeriod)}
	body := bytes.NewBuffer(make([]byte, 0, min(max(req.ContentLength, 0), SmallBytes)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(paced, SmallBytes+1))
	if err == nil && body.Len() > SmallBytes {
		size := limit
		if req.ContentLength > 0 {
			size = req.ContentLength
		}
		if err := holdBody(req.Context(), size); err != nil {
			return nil, err
		}
		body.Grow(int(max(req.ContentLength, 0)))
		paced.deadline = time.Now().Add(bodyGracePeriod)
		_, err = body.ReadFrom(paced)
	}
	_, over := errors.AsType[*http.MaxBytesError](err)
	switch {
	case over:
		return nil, problem.New(http.StatusRequestEntityTooLarge, "too_large", "body: is over the limit of %d bytes", limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, problem.New(http.StatusRequestTimeout, "too_slow", "body: arrived slower than %d KiB a second", slowestRate>>10)
	case err != nil:
		return nil, problem.Invalid("body", "did not arrive whole")
	}
	// After the body net/http keeps reading to detect a disconnect, and would cancel the request if the deadline passed.
	_ = paced.control.SetReadDeadline(time.Time{})
	return body.Bytes(), nil
}

type pacedReader struct {
	body     io.Reader
	control  *http.ResponseController
	deadline time.Time
}

func (p *pacedReader) Read(buffer []byte) (int, error) {
	_ = p.control.SetReadDeadline(p.deadline)
	n, err := p.body.Read(buffer)
	// Cap the time in hand, so that a client cannot send fast at first and then stall.
	if p.deadline = p.deadline.Add(timeFor(n)); time.Until(p.deadline) > bodyGracePeriod {
		p.deadline = time.Now().Add(bodyGracePeriod)
	}
	return n, err
}

func timeFor(size int) time.Duration { return time.Duration(size) * time.Second / slowestRate }

// AllowWrite gives the client time to take that many bytes, and no more.
func AllowWrite(w http.ResponseWriter, size int) error {
	return http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2*bodyGracePeriod + timeFor(size)))
}

// IdempotencyKey returns the key in a request's headers, or nil if there is none.
func IdempotencyKey(h http.Header) (*string, error) {
	switch keys := h.Values("Idempotency-Key"); len(keys) {
	case 0:
		return nil, nil
	case 1:
		return &keys[0], nil
	default:
		return nil, problem.Invalid("Idempotency-Key", "is given %d times", len(keys))
	}
}
