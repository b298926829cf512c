// Package userschema checks users' JSON against users' JSON Schemas. It never fetches a $ref.
package userschema

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Checker remembers the schemas that it compiled last.
type Checker struct {
	maxBytes int
	compiled *lru.Cache[[sha256.Size]byte, *jsonschema.Schema]
}

// NewChecker returns a checker of schemas of at most maxBytes.
func NewChecker(maxBytes int) *Checker {
	compiled, _ := lru.New[[sha256.Size]byte, *jsonschema.Schema](512) // It fails only for a size below 1.
	return &Checker{maxBytes, compiled}
}

// Accept refuses a schema that cannot be used. location names it in the request.
func (c *Checker) Accept(location string, schema []byte) error {
	if len(schema) > c.maxBytes {
		return problem.TooLarge(location, len(schema), c.maxBytes)
	}
	_, err := c.compile(location, schema)
	return err
}

const schemaURL = "tenure:///schema"

func (c *Checker) compile(location string, schema []byte) (*jsonschema.Schema, error) {
	key := sha256.Sum256(schema)
	if compiled, ok := c.compiled.Get(key); ok {
		return compiled, nil
	}
	document, err := parse(location, schema)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(schemaURL)
	if e, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, problem.Invalid(location, "refers to %q, and Tenure fetches no schema: put it under $defs", e.URL)
	}
	if e, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, explain(location, e.Err)
	}
	if err != nil {
		return nil, problem.Invalid(location, "is not a usable JSON Schema: %v", err)
	}
	c.compiled.Add(key, compiled)
	return compiled, nil
}

// Check refuses a value that does not fit the schema. Without a schema, all fit.
func (c *Checker) Check(location string, schema, value []byte) error {
	if schema == nil {
		return nil
	}
	compiled, err := c.compile("schema", schema)
	if err != nil {
		return err
	}
	instance, err := parse(location, value)
	if err != nil {
		return err
	}
	return explain(location, compiled.Validate(instance))
}

// maxDigits bounds a number's length and exponent: the validator computes with exact fractions.
const maxDigits = 1000

func parse(location string, document []byte) (any, error) {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(document)); ; {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return jsonschema.UnmarshalJSON(bytes.NewReader(document))
		}
		if err != nil {
			return nil, problem.Invalid(location, "is not valid JSON: %v", err)
		}
		if token.Kind() != '0' {
			continue
		}
		digits, exponent, _ := strings.Cut(strings.ToLower(token.String()), "e")
		if n, err := strconv.Atoi(cmp.Or(exponent, "0")); err != nil || n > maxDigits || n < -maxDigits || len(digits) > maxDigits {
			return nil, problem.Invalid(place(location, slices.Collect(decoder.StackPointer().Tokens())),
				"has more than %d digits or an exponent beyond that, which no schema can check", maxDigits)
		}
	}
}

func place(location string, inside []string) string {
	return op.Location(append([]string{location}, inside...))
}

// explain names the first few places that do not fit.
func explain(location string, err error) error {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	const most = 10
	var fields []problem.FieldError
	printer := message.NewPrinter(language.English)
	var walk func(*jsonschema.ValidationError)
	walk = func(e *jsonschema.ValidationError) {
		if len(fields) >= most {
			return
		}
		for _, cause := range e.Causes {
			walk(cause)
		}
		if missing, ok := e.ErrorKind.(*kind.Required); ok {
			for _, name := range missing.Missing[:min(most, len(missing.Missing))] {
				fields = append(fields, problem.FieldError{Location: place(location, append(slices.Clone(e.InstanceLocation), name)), Message: "is required"})
			}
		} else if len(e.Causes) == 0 {
			fields = append(fields, problem.FieldError{Location: place(location, e.InstanceLocation), Message: e.ErrorKind.LocalizedString(printer)})
		}
	}
	walk(failure)
	slices.SortStableFunc(fields, func(a, b problem.FieldError) int { return strings.Compare(a.Location, b.Location) })
	return problem.InvalidFields(fields)
}
