package resultfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// lineCounter gives the line of each offset in a text, which must be asked for in order.
type lineCounter struct {
	text    []byte
	counted int64
	line    int
}

func (c *lineCounter) at(offset int64) int {
	c.line += bytes.Count(c.text[c.counted:max(offset, c.counted)], []byte("\n"))
	c.counted = max(offset, c.counted)
	return c.line + 1
}

// halfPairs lets a string hold half of a surrogate pair, as a model's output does when it is cut off. The text itself is UTF-8.
var halfPairs = jsontext.AllowInvalidUTF8(true)

// eachObject calls visit with each object of a JSON array, or of JSON Lines, and the line on which it begins.
func eachObject(path string, text []byte, visit func(line int, object jsontext.Value) error) error {
	decoder, lines := decoders.Get().(*jsontext.Decoder), lineCounter{text: text}
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(text), halfPairs)
	for {
		var value jsontext.Value
		var err error
		if kind := decoder.PeekKind(); kind == ']' || (kind == '[' && decoder.StackDepth() == 0) {
			_, err = decoder.ReadToken()
		} else {
			value, err = decoder.ReadValue()
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return fmt.Errorf("%s line %d is not valid JSON: %w", path, lines.at(syntax.ByteOffset), syntax.Err)
		}
		switch end := decoder.InputOffset(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil || value == nil:
		case value.Kind() != '{':
			err = fmt.Errorf("%s line %d is not a JSON object", path, lines.at(end))
		default:
			start := end - int64(len(value))
			err = visit(lines.at(start), text[start:end])
		}
		if err != nil {
			return err
		}
	}
}

// decoders spares the allocations of a decoder for each nested value, which are much of the time that a large file takes.
var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// members yields the members of a valid object, or the elements of an array by index. The values are parts of v, not copies.
func members(v jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		if v.Kind() != '{' && v.Kind() != '[' {
			return
		}
		// Reading what is valid cannot fail.
		decoder := decoders.Get().(*jsontext.Decoder)
		defer decoders.Put(decoder)
		decoder.Reset(bytes.NewBuffer(v), halfPairs, jsontext.AllowDuplicateNames(true))
		_, _ = decoder.ReadToken()
		for i := 0; decoder.PeekKind() != '}' && decoder.PeekKind() != ']'; i++ {
			var name string
			if v.Kind() == '{' {
				token, _ := decoder.ReadToken()
				name = token.String()
			} else {
				name = strconv.Itoa(i)
			}
			value, err := decoder.ReadValue()
			if end := int(decoder.InputOffset()); err != nil || !yield(name, v[end-len(value):end]) {
				return
			}
		}
	}
}

// object is a JSON object's members. One that is absent is nil.
type object map[string]jsontext.Value

func objectOf(v jsontext.Value) object {
	o := object{}
	for name, value := range members(v) {
		o[name] = value
	}
	return o
}

// find follows a path of names and indexes, and is nil if that leads nowhere.
func find(v jsontext.Value, path ...string) jsontext.Value {
	if len(path) == 0 {
		return v
	}
	for name, value := range members(v) {
		if name == path[0] {
			return find(value, path[1:]...)
		}
	}
	return nil
}

func isNested(v jsontext.Value) bool { return v.Kind() == '{' || v.Kind() == '[' }

// cellOf is a string's text, "" for null, and the JSON of anything else.
func cellOf(v jsontext.Value) string {
	switch v.Kind() {
	case 'n':
		return ""
	case '"':
		if bytes.IndexByte(v, '\\') < 0 {
			return string(v[1 : len(v)-1])
		}
		text, _ := jsontext.AppendUnquote(nil, v) // It replaces half of a surrogate pair.
		return string(text)
	}
	return string(v)
}

// numberOf reads a number however it is spelled, also in a string.
func numberOf(v jsontext.Value) (float64, bool) {
	n, err := strconv.ParseFloat(cellOf(v), 64)
	return n, err == nil
}

// readJSON tells the format by the first object.
func (t *table) readJSON(text []byte) error {
	t.json = true
	var read func(line int, v jsontext.Value) error
	var results *promptfooResults
	err := eachObject(t.path, mendNumbers(text), func(line int, v jsontext.Value) error {
		if read != nil {
			return read(line, v)
		}
		read = func(line int, _ jsontext.Value) error {
			return t.errorf(line, "follows a whole report: keep each in a file of its own")
		}
		switch o := objectOf(v); {
		case o["eval"].Kind() == '{' && (o["plan"] != nil || o["version"] != nil || o["samples"] != nil), find(o["samples"], "0", "scores") != nil && find(o["samples"], "0", "epoch") != nil:
			return t.readInspectLog(o)
		case o["submitted_ids"] != nil && o["resolved_ids"] != nil:
			return t.readSWEBench(o)
		case find(o["results"], "results").Kind() == '[':
			return t.readPromptfoo(objectOf(o["results"]))
		case find(o["results"], "0", "vars") != nil && find(o["results"], "0", "success") != nil:
			return t.readPromptfoo(o)
		case o["results"].Kind() == '{' && o["configs"] != nil:
			return fmt.Errorf("%s is lm-eval's summary, with no score for each case: run it with --log_samples, and give a samples file or the folder", t.path)
		case o["promptIdx"] != nil && o["success"] != nil:
			results = &promptfooResults{table: t}
			read = func(_ int, v jsontext.Value) error { return results.add(v) }
		case o["doc_id"] != nil && (o["filtered_resps"] != nil || o["metrics"].Kind() == '['):
			read = func(line int, v jsontext.Value) error {
				return t.addLMEvalSample(place{path: t.path, line: line}, v, "")
			}
		case t.wrappedRows(o) != nil:
			return t.readWrapped(line, v, t.wrappedRows(o))
		default:
			read = t.addObject
		}
		return read(line, v)
	})
	if err == nil && results != nil {
		err = results.number()
	}
	return err
}

// wrappedRows returns the rows of a file such as {"model": …, "results": [ … ]}, or nil.
func (t *table) wrappedRows(o object) (rows jsontext.Value) {
	for name, value := range o {
		key := fold(name)
		if t.ids[key] && !slices.ContainsFunc(fallbackIDs, func(id string) bool { return fold(id) == key }) {
			return nil
		}
		if slices.Contains([]string{"results", "rows", "cases", "samples", "items", "records", "data"}, key) && find(value, "0").Kind() == '{' {
			if rows != nil {
				return nil
			}
			rows = value
		}
	}
	return rows
}

func (t *table) readWrapped(line int, whole, rows jsontext.Value) error {
	before, _, _ := bytes.Cut(whole, rows)
	above := line - 1 + bytes.Count(before, []byte("\n"))
	return eachObject(t.path, rows, func(line int, v jsontext.Value) error { return t.addObject(above+line, v) })
}

func (t *table) addObject(line int, v jsontext.Value) error {
	return t.add(t.rowOfObject(place{path: t.path, line: line}, v))
}

// rowOfObject takes the wanted paths from an object.
func (t *table) rowOfObject(at place, v jsontext.Value) row {
	r := row{at, map[string]string{}}
	if t.format == "" || t.flagged {
		t.collect(r, "", v)
	}
	return r
}

func (t *table) collect(r row, prefix string, v jsontext.Value) {
	for name, value := range members(v) {
		name = prefix + name
		key := t.column(name)
		if t.parents[key] {
			t.collect(r, name+".", value)
		}
		if !t.wanted[key] {
			continue
		}
		if _, taken := r.cells[key]; taken {
			t.flaw(key, r.at, "has two values for %s, %q and %q", t.columns[key], name)
		} else if isNested(value) && key != "error" {
			t.flaw(key, r.at, "has an object or an array as %[2]q, and %[1]s must be a single value: name a part of it with a dotted path", name)
		}
		if cell := cellOf(value); cell != "" {
			r.cells[key] = cell
		}
	}
}

// mendNumbers makes JSON of the bare words that Python writes: NaN is unknown, and Infinity is a number out of any range.
func mendNumbers(text []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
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
		case c == 'I' && !inString && bytes.HasPrefix(text[i:], []byte("Infinity")):
			mended, copied = append(append(mended, text[copied:i]...), "1e999"...), i+len("Infinity")
		}
	}
	if mended == nil {
		return text
	}
	return append(mended, text[copied:]...)
}

// messageText is the text of a string, a chat message, a part of one, or a list of those. Anything else is its JSON.
func messageText(v jsontext.Value) string {
	switch v.Kind() {
	case '[':
		var parts []string
		for _, part := range members(v) {
			if text := messageText(part); text != "" {
				parts = append(parts, text)
			}
		}
		return strings.Join(parts, "\n")
	case '{':
		switch o := objectOf(v); {
		case o["content"] != nil:
			return messageText(o["content"])
		case o["type"] != nil:
			return cellOf(o["text"])
		}
	}
	return cellOf(v)
}
