package protocol

import (
	"cmp"
	"strings"

	"github.com/tenure/tenure/internal/platform/problem"
)

// RunError is why an attempt or a run failed.
type RunError struct {
	Code    string       `json:"code" required:"false" doc:"Cut to 128 bytes."`
	Message string       `json:"message" required:"false" doc:"Cut to 8,192 bytes."`
	Type    string       `json:"type,omitzero" doc:"The error's class. Cut to 256 bytes."`
	Step    string       `json:"step,omitzero" doc:"The key of the step that raised it."`
	Stack   string       `json:"stack,omitzero" doc:"Cut to 16,384 bytes."`
	Causes  []ErrorCause `json:"causes,omitzero" doc:"What led to it, outermost first, with groups opened. Cut to 16."`
}

// ErrorCause is one link in the chain behind an error.
type ErrorCause struct {
	Type    string `json:"type" required:"false" doc:"Cut to 256 bytes."`
	Message string `json:"message" required:"false" doc:"Cut to 2,048 bytes."`
}

// Headline is the error in a line: its class or its code, and the first line of its message.
func (e RunError) Headline() string {
	line, _, _ := strings.Cut(e.Message, "\n")
	name := cmp.Or(e.Type, e.Code)
	if first, _, _ := strings.Cut(line, ": "); strings.HasSuffix(first, name) {
		return line
	}
	return strings.TrimSuffix(name+": "+line, ": ")
}

// Cleaned returns the error with texts that are valid UTF-8, without NUL and within their limits.
func (e RunError) Cleaned() RunError {
	cleaned := RunError{
		Code: problem.Clean(e.Code, 128), Message: problem.Clean(e.Message, 8192),
		Type: problem.Clean(e.Type, 256), Step: problem.Clean(e.Step, 520), Stack: problem.Clean(e.Stack, 16384),
	}
	for _, cause := range e.Causes[:min(len(e.Causes), 16)] {
		cleaned.Causes = append(cleaned.Causes, ErrorCause{problem.Clean(cause.Type, 256), problem.Clean(cause.Message, 2048)})
	}
	return cleaned
}
