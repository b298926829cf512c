package op

import (
	"errors"
	"io"
	"net/http"

	"github.com/tenure/tenure/internal/problem"
)

// ReadBody reads a request's body, up to the limit.
func (r *Registry) ReadBody(w http.ResponseWriter, req *http.Request) ([]byte, error) {
	limit := r.Limits.BodyBytes
	if req.ContentLength > int64(limit) {
		return nil, problem.TooLarge("body", int(req.ContentLength), limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, int64(limit)))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, problem.New(http.StatusRequestEntityTooLarge, "too_large", "body: is over the limit of %d bytes", limit)
	}
	if err != nil {
		return nil, problem.Invalid("body", "did not arrive whole")
	}
	return body, nil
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
