package userschema

import (
	"bytes"
	"errors"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tenure/tenure/internal/op/userschema/pattern"
	"github.com/tenure/tenure/internal/platform/problem"
)

const schemaURL = "tenure:///schema"

// compiled is a schema that is ready for use.
type compiled struct {
	root *rule
	// bytes is about the memory that the schema holds.
	bytes int
}

// libraryPattern lets the library's compiler hold a pattern.
type libraryPattern struct{ *pattern.Pattern }

// MatchString is for the library's validator, which is given only metaschemas, and those have their own patterns.
func (libraryPattern) MatchString(string) bool { panic("a user's pattern was matched without a meter") }

// compile has the library check a schema against its metaschema and resolve its references.
// It returns a refusal, errWork or the context's error.
func compile(location string, schema []byte, m *meter) (c *compiled, err error) {
	defer catchStop(&err)
	d, err := parse(location, schema, m)
	if err != nil {
		return nil, err
	}
	m.spend(compileCost(d, m))
	decoded, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, err
	}
	const bytesPerByte, bytesPerRule = 24, 1200
	c = &compiled{bytes: bytesPerByte * len(schema)}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(c.patternEngine(m))
	if err := compiler.AddResource(schemaURL, decoded); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, unusable(location, err)
	}
	rules, err := translate(compiler, root, m)
	if err != nil {
		return nil, unusable(location, err)
	}
	for _, r := range rules {
		c.bytes += bytesPerRule + 2*len(r.Location)
	}
	c.root = rules[0]
	return c, nil
}

// patternEngine compiles each pattern once, though the library asks for it twice and schemas repeat them.
func (c *compiled) patternEngine(m *meter) jsonschema.RegexpEngine {
	patterns := map[string]*pattern.Pattern{}
	return func(source string) (jsonschema.Regexp, error) {
		if patterns[source] == nil {
			p, err := pattern.Compile(source, m.spend)
			if err != nil {
				return nil, err
			}
			patterns[source], c.bytes = p, c.bytes+p.Bytes()
		}
		return libraryPattern{patterns[source]}, nil
	}
}

func unusable(location string, err error) error {
	if e, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return problem.Invalid(location, "refers to %q, and Tenure fetches no schema: put it under $defs", e.URL)
	}
	if e, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if failure, ok := errors.AsType[*jsonschema.ValidationError](e.Err); ok {
			r := report{location: location}
			r.addTree(failure)
			return r.refusal()
		}
	}
	return problem.Invalid(location, "is not a usable JSON Schema: %v", err)
}
