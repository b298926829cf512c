// Package token makes identifiers and secrets that cannot be guessed.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"strings"
)

// New returns prefix, an underscore and 128 random bits in lower-case base 32.
func New(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()) }

// Hash is what is stored of a secret from New. It has too much entropy to need a slow hash.
func Hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}
