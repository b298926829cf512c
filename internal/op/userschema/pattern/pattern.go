// Package pattern matches the regular expressions of JSON Schema, and reports all the work that it does.
//
// A pattern that is valid RE2 has the meaning that package regexp gives it. Any other is read as ECMA-262.
// Matching is linear in the text, except inside a lookaround and in a pattern with a backreference.
package pattern

import "errors"

// Spend is told of work as it is done, in units of about the time that it takes to test one character.
// It stops the work by panicking.
type Spend func(units int)

// ErrMemory means that a match would have to remember too many choices.
var ErrMemory = errors.New("the match needs too much memory")

// Pattern is a compiled pattern. It is safe for concurrent use.
type Pattern struct {
	source  string
	program []instruction
	// points counts the instructions whose visits are remembered, and slots the positions that a match saves.
	points, slots int
	bytes         int
}

// Compile reads a pattern.
func Compile(source string, spend Spend) (*Pattern, error) {
	t, err := parse(source, spend)
	if err != nil {
		return nil, err
	}
	return assemble(source, t, spend), nil
}

// Validate returns the error that Compile would, for less work.
func Validate(source string, spend Spend) error {
	_, err := parse(source, spend)
	return err
}

func parse(source string, spend Spend) (tree, error) {
	spend(parseCost * (len(source) + 1))
	if t, ok := parseRE2(source, spend); ok {
		return t, nil
	}
	return parseECMA(source, spend)
}

// What compiling costs: for each byte of the source, each bound of a class's ranges, and each instruction.
const (
	parseCost       = 200
	rangeCost       = 8
	instructionCost = 200
)

func (p *Pattern) String() string { return p.source }

// Bytes estimates the memory that the pattern holds.
func (p *Pattern) Bytes() int { return p.bytes }
