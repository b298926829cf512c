package userschema

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/platform/problem"
)

// document is JSON text with an index of its values. The index takes 8 bytes
// for each, a tenth of what decoding into maps and slices would.
type document struct {
	text []byte
	// nodes are in the order of the text. A member of an object is two: its name, and then its value.
	nodes []extent
	// unescaped holds the strings that have escapes, decoded.
	unescaped []byte
}

// node is a value's place in a document's nodes.
type node int32

// extent is a scalar's bytes in the text, or, with start inverted, a string's in unescaped.
// For an array or an object, end is the node that follows all that it holds.
type extent struct{ start, end int32 }

// maxDigits bounds a number's length and exponent, because numbers are compared exactly.
const maxDigits = 1000

func parse(location string, text []byte, m *meter) (*document, error) {
	const tokenCost = 12
	m.spend(len(text) / 2)
	most := 1
	for _, separator := range []string{",", ":", "[", "{"} {
		most += bytes.Count(text, []byte(separator))
	}
	d := &document{text: text, nodes: make([]extent, 0, min(most, len(text)/2+1))}
	var open []int
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(text)); ; {
		m.spend(tokenCost)
		var raw jsontext.Value
		var err error
		first := decoder.PeekKind()
		if first == '"' || first == '0' {
			raw, err = decoder.ReadValue()
		} else {
			_, err = decoder.ReadToken()
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, problem.Invalid(location, "is not valid JSON: %v", err)
		}
		end := int32(decoder.InputOffset())
		switch first {
		case '[', '{':
			open, d.nodes = append(open, len(d.nodes)), append(d.nodes, extent{start: end - 1})
		case ']', '}':
			d.nodes[open[len(open)-1]].end, open = int32(len(d.nodes)), open[:len(open)-1]
		case 'f':
			d.nodes = append(d.nodes, extent{end - int32(len("false")), end})
		case 't', 'n':
			d.nodes = append(d.nodes, extent{end - int32(len("true")), end})
		case '0':
			if !checkable(raw) {
				return nil, problem.Invalid(place(location, slices.Collect(decoder.StackPointer().Tokens())),
					"has more than %d digits or an exponent beyond that, which no schema can check", maxDigits)
			}
			d.nodes = append(d.nodes, extent{end - int32(len(raw)), end})
		default:
			m.spend(tokenCost)
			// The decoder keeps the names of a large object in a map, to refuse one that is repeated.
			if in, tokens := decoder.StackIndex(decoder.StackDepth()); in == '{' && tokens > 128 && tokens%2 == 1 {
				m.spend(10 * tokenCost)
			}
			d.addString(raw, end)
		}
		if len(open) == 0 {
			if len(bytes.TrimSpace(text[end:])) > 0 {
				return nil, problem.Invalid(location, "is not valid JSON: there is more after the value")
			}
			return d, nil
		}
	}
}

func (d *document) addString(quoted []byte, end int32) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		d.nodes = append(d.nodes, extent{end - int32(len(quoted)), end})
		return
	}
	start := int32(len(d.unescaped))
	d.unescaped, _ = jsontext.AppendUnquote(d.unescaped, quoted) // The decoder has checked it.
	d.nodes = append(d.nodes, extent{^start, int32(len(d.unescaped))})
}

func checkable(number []byte) bool {
	for i, c := range number {
		if c == 'e' || c == 'E' {
			exponent, err := strconv.Atoi(string(number[i+1:]))
			return err == nil && i <= maxDigits && exponent >= -maxDigits && exponent <= maxDigits
		}
	}
	return len(number) <= maxDigits
}

// types is a set of JSON Schema's types.
type types uint8

const (
	nullType types = 1 << iota
	booleanType
	numberType
	integerType
	stringType
	arrayType
	objectType
	anyType = objectType<<1 - 1
)

var typeNames = map[types]string{
	nullType: "null", booleanType: "boolean", numberType: "number", integerType: "integer",
	stringType: "string", arrayType: "array", objectType: "object",
}

// typeOf never says integerType.
func (d *document) typeOf(n node) types {
	start := d.nodes[n].start
	if start < 0 {
		return stringType
	}
	switch d.text[start] {
	case '"':
		return stringType
	case '{':
		return objectType
	case '[':
		return arrayType
	case 't', 'f':
		return booleanType
	case 'n':
		return nullType
	}
	return numberType
}

// raw returns the text of a number, a boolean or null.
func (d *document) raw(n node) []byte { return d.text[d.nodes[n].start:d.nodes[n].end] }

// str returns the characters of a string.
func (d *document) str(n node) []byte {
	e := d.nodes[n]
	if e.start < 0 {
		return d.unescaped[^e.start:e.end]
	}
	return d.text[e.start+1 : e.end-1]
}

// end returns the node that follows an array or an object.
func (d *document) end(n node) node { return node(d.nodes[n].end) }

// after returns the node that follows any value.
func (d *document) after(n node) node {
	if d.typeOf(n)&(arrayType|objectType) != 0 {
		return d.end(n)
	}
	return n + 1
}

// children counts an array's items, or an object's names and values.
func (d *document) children(n node, m *meter) (count int) {
	for child := n + 1; child < d.end(n); child = d.after(child) {
		count++
	}
	m.spend(count)
	return count
}

// member returns the value that an object has for a name, or 0.
func (d *document) member(object node, name string, m *meter) node {
	for key := object + 1; key < d.end(object); key = d.after(key + 1) {
		m.spend(2 + len(name)/64)
		if string(d.str(key)) == name {
			return key + 1
		}
	}
	return 0
}

// path returns the names and indexes that lead to a value. For a member's name, it is the object's.
func (d *document) path(target node, m *meter) (steps []string) {
	for n := node(0); n != target; {
		child, index := n+1, 0
		for ; d.after(child) <= target; index++ {
			child = d.after(child)
		}
		m.spend(index)
		switch {
		case d.typeOf(n) == arrayType:
			steps = append(steps, strconv.Itoa(index))
		case index%2 == 1:
			steps = append(steps, excerpt(d.str(child-1)))
		}
		n = child
	}
	return steps
}
