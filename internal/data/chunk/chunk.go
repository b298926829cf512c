// Package chunk splits a text into passages, deterministically.
//
// Everything but white space is in some chunk. It prefers to cut between paragraphs, then lines, sentences and words. It cuts inside
// a grapheme cluster, such as an emoji or a letter with its accents, only if the cluster is longer than a chunk.
package chunk

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Chunk is the code points of a text from Start to just before End.
type Chunk struct {
	Text       string
	Start, End int
}

// boundary is a place where a text may be cut.
type boundary struct {
	bytes, runes int
	// strength ranks it as the end of a chunk. blank is set if white space follows.
	strength int
	blank    bool
}

const (
	inWord = iota
	afterWord
	afterSentence
	afterLine
	afterParagraph
)

// Split yields chunks of at most size code points. Each begins with up to overlap
// code points of the one before, in whole words. overlap must be at most half of size.
func Split(text string, size, overlap int) iter.Seq[Chunk] {
	text = strings.TrimRightFunc(text, unicode.IsSpace)
	return func(yield func(Chunk) bool) {
		for from, covered := (boundary{}), 0; from.bytes < len(text); {
			boundaries := window(text, from, size)
			end := pickEnd(boundaries, len(text), max(covered+1, boundaries[0].runes+size/2))
			// An overlap followed by much white space would only repeat the chunk before.
			if end.runes > covered && !yield(Chunk{text[boundaries[0].bytes:end.bytes], boundaries[0].runes, end.runes}) {
				return
			}
			if from = end; end.runes > covered && end.bytes < len(text) {
				from = pickNextStart(boundaries, end, overlap)
			}
			from, covered = boundary{bytes: from.bytes, runes: from.runes}, max(covered, end.runes)
		}
	}
}

// window skips white space, and returns the boundaries from there to size code points on. There are two at least.
func window(text string, at boundary, size int) (boundaries []boundary) {
	var before string
	for state := -1; len(boundaries) == 0 || at.runes-boundaries[0].runes <= size; {
		var character string
		// Look no further than one chunk ahead. Otherwise one huge grapheme cluster would take quadratic time.
		character, _, _, state = uniseg.FirstGraphemeClusterInString(text[at.bytes:min(len(text), at.bytes+utf8.UTFMax*(size+2))], state)
		length := utf8.RuneCountInString(character)
		at.blank = strings.TrimSpace(character) == ""
		if len(boundaries) > 0 || !at.blank {
			at.strength = strength(before, text[at.bytes:])
			boundaries = append(boundaries, at)
		}
		switch {
		case character == "":
			return boundaries
		case len(boundaries) == 1 && length > size:
			return append(boundaries, boundary{bytes: at.bytes + len(string([]rune(character)[:size])), runes: at.runes + size})
		}
		at.bytes, at.runes, before = at.bytes+len(character), at.runes+length, character
	}
	return boundaries
}

func strength(before, rest string) int {
	if strings.TrimSpace(before) == "" {
		return inWord
	}
	gap := rest[:len(rest)-len(strings.TrimLeftFunc(rest, unicode.IsSpace))]
	last, _ := utf8.DecodeLastRuneInString(before)
	ends := unicode.Is(unicode.Sentence_Terminal, last)
	switch lines := strings.Count(gap, "\n"); {
	case lines > 1:
		return afterParagraph
	case ends && lines == 1: // Any other line break may be mere wrapping.
		return afterLine
	case ends && (gap != "" || last > unicode.MaxASCII):
		return afterSentence
	case gap != "":
		return afterWord
	}
	return inWord
}

// pickEnd returns the last of the strongest boundaries. Those before code point
// least rank lowest, since they would make a very short chunk.
func pickEnd(boundaries []boundary, textBytes, least int) boundary {
	end := boundary{strength: -1}
	for i, s := range boundaries[1:] {
		if s.bytes == textBytes {
			return s
		}
		if s.runes < least {
			s.strength = inWord
		}
		if followsText := !boundaries[i].blank; followsText && s.strength >= end.strength {
			end = s
		}
	}
	return end
}

// pickNextStart picks where the chunk after end starts: the earliest word within the overlap,
// or character in a script without spaces.
func pickNextStart(boundaries []boundary, end boundary, overlap int) boundary {
	start, spaced := end, false
	for _, s := range boundaries[1:] {
		switch spaced = spaced || (s.blank && s.runes <= end.runes); {
		case s.runes < end.runes-overlap || s.runes >= end.runes:
		case s.blank || s.strength > inWord:
			return s
		case start == end:
			start = s
		}
	}
	if spaced {
		return end
	}
	return start
}
