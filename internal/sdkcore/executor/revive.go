package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// link is one error of a stored failure's chain.
type link struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	// Value is that of an error which is no struct, and Fields the plain exported fields of one that is.
	Value  json.RawMessage            `json:"value,omitempty"`
	Fields map[string]json.RawMessage `json:"fields,omitempty"`
}

type hint struct {
	Links []link `json:"go"`
}

const (
	linkMessageBytes = 4096
	linkFieldBytes   = 16 << 10
)

// matchedByMethod are sentinels that errors match through an Is method, which cannot be stored.
func matchedByMethod() []error {
	return []error{context.Canceled, context.DeadlineExceeded, os.ErrDeadlineExceeded, fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, errors.ErrUnsupported}
}

// hintOf notes what a later pass needs for errors.Is and errors.As.
func hintOf(err error) json.RawMessage {
	var h hint
	for _, e := range chain(err, nil) {
		h.Links = append(h.Links, linkOf(e))
	}
	for _, sentinel := range matchedByMethod() {
		if errors.Is(err, sentinel) {
			h.Links = append(h.Links, linkOf(sentinel))
		}
	}
	text, _ := json.Marshal(h) // It holds only texts and JSON.
	return text
}

func typeName(err error) string {
	if stored, ok := err.(*StepError); ok && len(stored.links) > 0 { //nolint:errorlint // Only this link is meant.
		return stored.links[0].Type
	}
	return fmt.Sprintf("%T", err)
}

func messageOf(err error) string { return problem.Clean(fmt.Sprint(err), linkMessageBytes) }

func linkOf(err error) link {
	l, room := link{Type: typeName(err), Message: messageOf(err), Fields: map[string]json.RawMessage{}}, linkFieldBytes
	encode := func(v reflect.Value) json.RawMessage {
		if !isPlain(v.Type(), 0) {
			return nil
		}
		text, err := json.Marshal(v.Interface())
		if err != nil || len(text) > room {
			return nil
		}
		room -= len(text)
		return text
	}
	switch v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() {
	case reflect.Invalid:
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() {
				continue
			}
			if text := encode(value); text != nil {
				l.Fields[field.Name] = text
			}
		}
	default:
		l.Value = encode(v)
	}
	return l
}

// isPlain leaves out pointers and interfaces, behind which an error may hold a whole request and its credentials.
func isPlain(t reflect.Type, depth int) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return false
	case reflect.Slice, reflect.Array, reflect.Map:
		return depth < 8 && isPlain(t.Elem(), depth+1)
	case reflect.Struct:
		for field := range t.Fields() {
			if t != reflect.TypeFor[time.Time]() && !isPlain(field.Type, depth+1) {
				return false
			}
		}
	}
	return true
}

// StepError is a step's failure as a later pass gets it.
type StepError struct {
	// Key is the step's.
	Key string

	message string
	links   []link
}

func revive(e *protocol.JournalEntry) error {
	var h hint
	_ = json.Unmarshal(e.Hint, &h) // Another language's hint leaves only the message.
	return &StepError{Key: e.Key, message: e.Error.Message, links: h.Links}
}

func (e *StepError) Error() string { return e.message }

// Is matches an error that has the type and the message of one in the failure's chain.
func (e *StepError) Is(target error) bool {
	name, message := typeName(target), messageOf(target)
	return slices.ContainsFunc(e.links, func(l link) bool { return l.Type == name && l.Message == message })
}

// As makes an error of the target's type, with its plain exported fields, if the failure's chain had one.
func (e *StepError) As(target any) bool {
	into := reflect.ValueOf(target).Elem()
	i := slices.IndexFunc(e.links, func(l link) bool { return l.Type == into.Type().String() })
	if i < 0 {
		return false
	}
	v := into
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		v = into.Elem()
	}
	if v.Kind() != reflect.Struct {
		return json.Unmarshal(e.links[i].Value, v.Addr().Interface()) == nil
	}
	for field, value := range v.Fields() {
		switch text, stored := e.links[i].Fields[field.Name]; {
		case !field.IsExported():
		case stored:
			_ = json.Unmarshal(text, value.Addr().Interface()) // A field whose type has changed stays zero.
		case field.Type == reflect.TypeFor[error]() && i+1 < len(e.links):
			value.Set(reflect.ValueOf(&StepError{Key: e.Key, message: e.links[i+1].Message, links: e.links[i+1:]}))
		}
	}
	return true
}
