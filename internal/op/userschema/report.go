package userschema

import (
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/userschema/pattern"
	"github.com/tenure/tenure/internal/platform/problem"
)

const (
	// maxErrors ends a check.
	maxErrors = 10
	// A message is cut before it could show more of a string, or more entries of a list.
	excerptBytes = 600
	maxListed    = 256
)

var errEnough = errors.New("enough errors are known")

// report is the first few places that do not fit.
type report struct {
	location string
	fields   []problem.FieldError
	// failed is set once the value is known not to fit, which may be before the reason is.
	failed bool
	// pattern is the one being matched.
	pattern *pattern.Pattern
}

// mismatch is one of the library's kinds of error, whose words are kept.
type mismatch interface {
	LocalizedString(*message.Printer) string
}

func (r *report) add(path []string, why mismatch) {
	if required, ok := why.(*kind.Required); ok {
		for _, name := range required.Missing[:min(maxErrors, len(required.Missing))] {
			r.fields = append(r.fields, problem.FieldError{Location: place(r.location, append(slices.Clip(path), name)), Message: "is required"})
		}
		return
	}
	r.fields = append(r.fields, problem.FieldError{Location: place(r.location, path), Message: why.LocalizedString(message.NewPrinter(language.English))})
}

// addTree adds the leaves of an error from the library's validator.
func (r *report) addTree(e *jsonschema.ValidationError) {
	if len(r.fields) >= maxErrors {
		return
	}
	for _, cause := range e.Causes {
		r.addTree(cause)
	}
	if len(e.Causes) == 0 {
		r.add(e.InstanceLocation, e.ErrorKind)
	}
}

func (r *report) refusal() error {
	slices.SortStableFunc(r.fields, func(a, b problem.FieldError) int { return strings.Compare(a.Location, b.Location) })
	return problem.InvalidFields(r.fields)
}

// fail reports a value, and returns false.
func (e *evaluator) fail(n node, why mismatch) bool {
	const messageCost = 2000
	e.report.failed = true
	e.report.add(e.path(n, e.meter), why)
	if enum, ok := why.(*kind.Enum); ok {
		e.spend(100 * len(enum.Want))
	}
	if e.spend(messageCost); len(e.report.fields) >= maxErrors {
		panic(stopped{errEnough})
	}
	return false
}

// evaluate returns nil if a value fits, and otherwise a refusal or the context's error.
// If it has spent the meter, the verdict might have been fuller or another with more.
func evaluate(root *rule, location string, value []byte, m *meter) error {
	e := &evaluator{encoder: encoder{meter: m}, reporting: true, report: report{location: location}}
	err := e.run(root, value)
	r := &e.report
	switch {
	case problem.As(err) != nil, err != nil && errors.Is(err, m.ctx.Err()):
		return err
	case r.fields != nil:
		return r.refusal()
	case err == nil:
		return nil
	case r.failed:
		return problem.Invalid(location, "does not fit its schema, and finding where takes more work than a request may do")
	case errors.Is(err, errDepth):
		return problem.Invalid(location, "cannot be checked: more than %d subschemas apply inside one another. Simplify the schema", maxDepth)
	case r.pattern != nil:
		return problem.Invalid(location, "cannot be checked: matching takes more work than a request may do. Simplify the pattern %q", r.pattern)
	}
	return problem.Invalid(location, "cannot be checked: its schema takes more work than a request may do. Simplify the schema, or send less at once")
}

func (e *evaluator) run(root *rule, value []byte) (err error) {
	defer catchStop(&err)
	if e.document, err = parse(e.report.location, value, e.meter); err == nil {
		e.fits(root, 0)
	}
	return err
}

func place(location string, inside []string) string {
	return op.Location(append([]string{location}, inside...))
}

func excerpt(text []byte) string { return string(text[:min(len(text), excerptBytes)]) }
