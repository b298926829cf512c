// Package problem is the error that callers see: RFC 9457 with a stable code.
//
// Its text is written for the caller. Any other error stays in the log.
package problem

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"
)

// Problem is a refusal or a failure, the same over REST and MCP.
type Problem struct {
	Title     string       `json:"title" doc:"The name of the HTTP status."`
	Status    int          `json:"status"`
	Code      string       `json:"code" doc:"Stable, for programs."`
	Detail    string       `json:"detail" doc:"What was wrong and what to do, for people."`
	RequestID string       `json:"request_id"`
	Retryable bool         `json:"retryable" doc:"Whether the same request may succeed later."`
	Errors    []FieldError `json:"errors"`

	RetryAfter time.Duration `json:"-"`
}

// FieldError names one place in a request.
type FieldError struct {
	Location string `json:"location" doc:"A path such as retry.max_attempts or tags[2]."`
	Message  string `json:"message"`
}

func (p *Problem) Error() string { return p.Detail }

// maxText keeps a refusal small when it quotes what the caller sent.
const maxText = 1024

// New returns a problem with any status and code.
func New(status int, code, format string, args ...any) *Problem {
	p := &Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: Clean(fmt.Sprintf(format, args...), maxText)}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		p.Retryable, p.RetryAfter = true, time.Second
	}
	return p
}

// Invalid is a 400 about one field.
func Invalid(location, format string, args ...any) *Problem {
	return InvalidFields([]FieldError{{location, fmt.Sprintf(format, args...)}})
}

// InvalidFields is a 400 about several fields.
func InvalidFields(fields []FieldError) *Problem {
	return about(http.StatusBadRequest, "invalid_request", fields)
}

// TooLarge is a 413 about one field.
func TooLarge(location string, size, limit int) *Problem {
	return about(http.StatusRequestEntityTooLarge, "too_large",
		[]FieldError{{location, fmt.Sprintf("is %d bytes, and the limit is %d", size, limit)}})
}

func about(status int, code string, fields []FieldError) *Problem {
	parts := make([]string, len(fields))
	for i, f := range fields {
		fields[i] = FieldError{Clean(f.Location, maxText/4), Clean(f.Message, maxText/2)}
		parts[i] = fields[i].Location + ": " + fields[i].Message
	}
	p := New(status, code, "%s", strings.Join(parts, "; "))
	p.Errors = fields
	return p
}

// NotFound is a 404. Another tenant's resource gets one too.
func NotFound(format string, args ...any) *Problem {
	return New(http.StatusNotFound, "not_found", format, args...)
}

// Forbidden is a 403.
func Forbidden(format string, args ...any) *Problem {
	return New(http.StatusForbidden, "forbidden", format, args...)
}

// Unauthenticated is a 401.
func Unauthenticated(format string, args ...any) *Problem {
	return New(http.StatusUnauthorized, "unauthenticated", format, args...)
}

// Conflict is a 409 with its own code.
func Conflict(code, format string, args ...any) *Problem {
	return New(http.StatusConflict, code, format, args...)
}

// Stale is a 412: a condition on an etag does not hold.
func Stale(format string, args ...any) *Problem {
	return New(http.StatusPreconditionFailed, "precondition_failed", format, args...)
}

// At returns p as a refusal of one place in the request.
func (p *Problem) At(location string) *Problem {
	return about(p.Status, p.Code, []FieldError{{location, p.Detail}})
}

// As returns the problem in err's chain, or nil.
func As(err error) *Problem {
	p, _ := errors.AsType[*Problem](err)
	return p
}

// Is reports whether err is a problem with that code.
func Is(err error, code string) bool {
	p := As(err)
	return p != nil && p.Code == code
}

// Clean makes a string safe to store in Postgres: valid UTF-8, no NUL, and at most limit bytes.
func Clean(text string, limit int) string {
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
	if len(text) <= limit {
		return text
	}
	end := limit - len("…")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}
