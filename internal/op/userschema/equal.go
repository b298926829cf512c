package userschema

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
)

// encoder gives values that JSON Schema holds equal the same bytes, and all others different ones.
type encoder struct {
	*document
	*meter
	number decimal
	// names is a stack of the names of the objects being encoded.
	names []node
}

// encode appends a value to out, and may give up once out is longer than limit.
func (e *encoder) encode(out []byte, n node, limit int) []byte {
	e.spend(4)
	t := e.typeOf(n)
	out = append(out, byte(t))
	switch t {
	case stringType:
		text := e.str(n)
		out = append(binary.AppendUvarint(out, uint64(len(text))), text[:min(len(text), limit)]...)
		e.spend(min(len(text), limit) / 16)
	case numberType:
		e.spend(2 + len(e.raw(n))/2)
		e.number.read(e.raw(n))
		out = binary.AppendVarint(out, int64(e.number.exponent))
		out = append(binary.AppendVarint(out, int64(e.number.sign*len(e.number.digits))), e.number.digits...)
	case arrayType:
		for item := n + 1; item < e.end(n) && len(out) <= limit; item = e.after(item) {
			out = e.encode(out, item, limit)
		}
		out = append(out, 0)
	case objectType:
		out = append(e.encodeMembers(out, n, limit), 0)
	default:
		out = append(out, e.raw(n)[0])
	}
	return out
}

func (e *encoder) encodeMembers(out []byte, object node, limit int) []byte {
	base := len(e.names)
	// Each member takes more than a byte, so those past the limit cannot matter.
	for name := object + 1; name < e.end(object) && len(e.names)-base <= limit; name = e.after(name + 1) {
		e.names = append(e.names, name)
	}
	names := e.names[base:]
	slices.SortFunc(names, func(a, b node) int {
		e.spend(5 + len(e.str(a))/64)
		return bytes.Compare(e.str(a), e.str(b))
	})
	for i := 0; i < len(names) && len(out) <= limit; i++ {
		out = e.encode(e.encode(out, names[i], limit), names[i]+1, limit)
	}
	e.names = e.names[:base]
	return out
}

// valueSet is the values of an enum or a const.
type valueSet struct {
	types   types
	encoded map[string]bool
	longest int
}

func newValueSet(values []any, m *meter) *valueSet {
	// They were decoded from JSON that parse had checked.
	text, _ := json.Marshal(values)
	d, _ := parse("", text, m)
	e, set := encoder{document: d, meter: m}, &valueSet{encoded: map[string]bool{}}
	for n := node(1); n < d.end(0); n = d.after(n) {
		key := e.encode(nil, n, math.MaxInt)
		set.encoded[string(key)] = true
		set.types, set.longest = set.types|d.typeOf(n), max(set.longest, len(key))
	}
	return set
}

func (e *evaluator) isIn(set *valueSet, n node) bool {
	if set.types&e.typeOf(n) == 0 {
		return false
	}
	e.spend(lookupCost)
	e.encoded = e.encode(e.encoded[:0], n, set.longest)
	return set.encoded[string(e.encoded)]
}

// firstDuplicate returns the index of the first item that equals an earlier one, after that one's.
func (e *evaluator) firstDuplicate(array node, count int) (indexes [2]int, found bool) {
	e.spend(20 + count)
	type entry struct {
		item node
		hash uint32
	}
	// An open-addressed table is a third the size of a map. Node 0 is never an item, so it marks a free place.
	table, seed := make([]entry, 1<<bits.Len(uint(count+count/2))), maphash.MakeSeed()
	for item, index := array+1, 0; item < e.end(array); item, index = e.after(item), index+1 {
		e.spend(2*lookupCost + min(count/4096, 8*lookupCost)) // A large table does not fit in the processor's cache.
		e.encoded = e.encode(e.encoded[:0], item, math.MaxInt)
		hash := maphash.Bytes(seed, e.encoded)
		at := int(hash>>32) & (len(table) - 1)
		for ; table[at].item != 0; at = (at + 1) & (len(table) - 1) {
			if table[at].hash == uint32(hash) && bytes.Equal(e.encoded, e.encode(nil, table[at].item, math.MaxInt)) {
				for earlier := array + 1; earlier != table[at].item; earlier = e.after(earlier) {
					indexes[0]++
				}
				return [2]int{indexes[0], index}, true
			}
		}
		table[at] = entry{item, uint32(hash)}
	}
	return indexes, false
}
