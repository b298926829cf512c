package userschema

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/tenure/tenure/internal/platform/problem"
)

// Release 0.1.0 used the library's validator, so its verdicts and its words are the ones to keep.
func TestVerdictsAndErrorsAreTheLibrarys(t *testing.T) {
	t.Parallel()
	checker := newChecker()
	var fitted, refused int
	for seed := range uint64(2500) {
		g := newGenerator(seed)
		schema := encode(g.document(2))
		reference, theirs := libraryCompile(schema)
		if ours := checker.Direct(t.Context()).Accept("schema", schema); (ours == nil) != (theirs == nil) {
			t.Fatalf("seed %d: %s\ngot %v, want %v", seed, schema, ours, theirs)
		}
		for i := 0; i < 20 && theirs == nil; i++ {
			value := encode(g.value(3))
			got := checker.Direct(t.Context()).Check("input", schema, value)
			aboutNames, want := libraryCheck(reference, value)
			// The library puts an error in a property's name at the root, wherever the object is.
			if (got == nil) != (want == nil) || !aboutNames && !slices.Equal(inAnyOrder(got), inAnyOrder(want)) {
				t.Fatalf("seed %d: %s\nvalue %s\n got %v\nwant %v", seed, schema, value, got, want)
			}
			if got == nil {
				fitted++
			} else {
				refused++
			}
		}
	}
	if fitted < 5000 || refused < 5000 {
		t.Errorf("only %d values fitted and %d were refused", fitted, refused)
	}
}

func libraryCompile(schema []byte) (*jsonschema.Schema, error) {
	decoded, _ := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(schemaURL, decoded); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

func libraryCheck(s *jsonschema.Schema, value []byte) (aboutNames bool, refusal error) {
	decoded, _ := jsonschema.UnmarshalJSON(bytes.NewReader(value))
	failure, ok := errors.AsType[*jsonschema.ValidationError](s.Validate(decoded))
	if !ok {
		return false, nil
	}
	r := report{location: "input"}
	r.addTree(failure)
	return hasNameError(failure), r.refusal()
}

func hasNameError(e *jsonschema.ValidationError) bool {
	_, is := e.ErrorKind.(*kind.PropertyNames)
	return is || slices.ContainsFunc(e.Causes, hasNameError)
}

// inAnyOrder takes out what the library leaves to the order of a map: that of the errors,
// of the names in one, and which errors come first when there are too many.
func inAnyOrder(err error) (errs []string) {
	p := problem.As(err)
	if p == nil || len(p.Errors) >= maxErrors {
		return nil
	}
	for _, f := range p.Errors {
		words := strings.Fields(strings.ReplaceAll(f.Message, ",", ""))
		if strings.HasPrefix(f.Message, "additional properties") {
			slices.Sort(words)
		}
		errs = append(errs, f.Location+": "+strings.Join(words, " "))
	}
	slices.Sort(errs)
	return errs
}
