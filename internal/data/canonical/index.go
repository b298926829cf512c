package canonical

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/platform/problem"
)

const (
	maxIndexName  = 64
	maxIndexValue = 1024
)

// The first byte of a sort key. These are stored, and must not change.
const (
	kindBoolean byte = 1
	kindNumber  byte = 2
	kindString  byte = 3
)

// Indexes are the values by which a document can be found, by name.
type Indexes map[string]json.RawMessage

// entries returns the names, sorted, and their sort keys. A null is left out.
func (x Indexes) entries(location string) (names []string, keys [][]byte, err error) {
	names, keys = []string{}, [][]byte{}
	for _, name := range slices.Sorted(maps.Keys(x)) {
		if name == "" || len(name) > maxIndexName {
			return nil, nil, problem.Invalid(location, "has a name of %d bytes, and each must be 1 to %d", len(name), maxIndexName)
		}
		if isNull(x[name]) {
			continue
		}
		key, err := sortKey(location+"."+name, x[name])
		if err != nil {
			return nil, nil, err
		}
		names, keys = append(names, name), append(keys, key)
	}
	return names, keys, nil
}

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// sortKey returns bytes that compare as the JSON value does with others of its kind:
// strings by code point and numbers exactly, whatever their spelling or length.
func sortKey(location string, value json.RawMessage) (key []byte, err error) {
	switch value[0] {
	case 'f', 't':
		key = []byte{kindBoolean, value[0]}
	case '"':
		var text string
		err = jsonv2.Unmarshal(value, &text)
		key = append([]byte{kindString}, text...)
	case '{', '[', 'n':
		return nil, problem.Invalid(location, "must be a string, a number or a boolean")
	default:
		if key = numberKey(string(value)); key == nil {
			return nil, problem.Invalid(location, "has an exponent of more than 32 bits")
		}
	}
	if len(key)-1 > maxIndexValue {
		return nil, problem.Invalid(location, "is %d bytes, and the limit is %d", len(key)-1, maxIndexValue)
	}
	return key, err
}

// numberKey is the sign, the power of ten and the significant digits. For a negative
// number the last two are inverted, and end with a byte that puts longer ones first.
func numberKey(spelling string) []byte {
	const negative, zero, positive = 0, 1, 2
	magnitude, isNegative := strings.CutPrefix(strings.ToLower(spelling), "-")
	mantissa, exponent, scaled := strings.Cut(magnitude, "e")
	power, err := strconv.ParseInt(exponent, 10, 32)
	if scaled && err != nil {
		return nil
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return []byte{kindNumber, zero}
	}
	power += int64(len(digits) - len(fraction))
	key := binary.BigEndian.AppendUint64([]byte{kindNumber, positive}, uint64(power)^1<<63)
	key = bytes.TrimRight(append(key, digits...), "0")
	if !isNegative {
		return key
	}
	for i := 2; i < len(key); i++ {
		key[i] = ^key[i]
	}
	key[1] = negative
	return append(key, 0xff)
}
