package providers

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"strings"
	"unicode"
)

// Builtin is the provider that every installation has. Its one model embeds by hashing
// words, so texts are near when they share words, whatever they mean.
const Builtin = "builtin"

const (
	hashingModel      = "hashing"
	hashingDimensions = 256
)

// hashText gives a unit vector. Stored vectors depend on it, so it can never change.
func hashText(text string, dimensions int) []float32 {
	sums := make([]float64, dimensions)
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) }) {
		digest := sha256.Sum256([]byte(word))
		// The sign makes words that share a place cancel out on average.
		sums[binary.BigEndian.Uint64(digest[:])%uint64(dimensions)] += float64(digest[8]&1)*2 - 1
	}
	var squares float64
	for _, sum := range sums {
		squares += sum * sum
	}
	if squares == 0 {
		sums[0], squares = 1, 1 // A text without words still needs a direction.
	}
	vector := make([]float32, dimensions)
	for i, sum := range sums {
		vector[i] = float32(sum / math.Sqrt(squares))
	}
	return vector
}
