package resultfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// eachObject calls visit with each object of a JSON array, or of JSON Lines, and the line on which it begins.
func eachObject(path string, text []byte, visit func(line int, object jsontext.Value) error) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	line, counted := 1, int64(0)
	lineAt := func(offset int64) int {
		line += bytes.Count(text[counted:max(offset, counted)], []byte("\n"))
		counted = max(offset, counted)
		return line
	}
	for {
		var value jsontext.Value
		var err error
		if kind := decoder.PeekKind(); kind == ']' || (kind == '[' && decoder.StackDepth() == 0) {
			_, err = decoder.ReadToken()
		} else {
			value, err = decoder.ReadValue()
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return fmt.Errorf("%s line %d is not valid JSON: %w", path, lineAt(syntax.ByteOffset), syntax.Err)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil || value == nil:
		case value.Kind() != '{':
			err = fmt.Errorf("%s line %d is not a JSON object", path, lineAt(decoder.InputOffset()))
		default:
			err = visit(lineAt(decoder.InputOffset()-int64(len(value))), value)
		}
		if err != nil {
			return err
		}
	}
}

func (t *table) readJSON(text []byte, l layout) error {
	t.json = true
	return eachObject(t.path, nanAsNull(text), func(line int, object jsontext.Value) error {
		r, names := row{line, map[string]string{}}, map[string]string{}
		// The object is valid, so reading it again cannot fail.
		decoder := jsontext.NewDecoder(bytes.NewBuffer(object))
		_, _ = decoder.ReadToken()
		for decoder.PeekKind() == '"' {
			token, _ := decoder.ReadToken()
			name := token.String()
			fields := t.column(name, l)
			if fields == nil {
				_ = decoder.SkipValue()
				continue
			}
			value, _ := decoder.ReadToken()
			for _, field := range fields {
				switch {
				case value.Kind() == '{' || value.Kind() == '[':
					return t.errorf(line, "has an object or an array as %q, which must be a single value", name)
				case names[field] != "":
					return t.errorf(line, "has two values for %s, %q and %q", field, names[field], name)
				case value.Kind() != 'n' && value.String() != "":
					r.cells[field] = value.String()
				}
				names[field] = name
			}
		}
		return t.add(r)
	})
}

// nanAsNull replaces with null the bare NaN that Python writes for a missing number.
func nanAsNull(text []byte) []byte {
	var mended []byte
	copied, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case c == 'N' && !inString && bytes.HasPrefix(text[i:], []byte("NaN")):
			mended, copied = append(append(mended, text[copied:i]...), "null"...), i+len("NaN")
		}
	}
	if mended == nil {
		return text
	}
	return append(mended, text[copied:]...)
}
