// Package chunk cuts a text into passages, the same way every time.
//
// All but white space is in some chunk. A cut falls between paragraphs if it can, and
// else between lines, sentences or words. It is inside a character as a reader sees
// one, an emoji or a letter with its accents, only if that alone is longer than a chunk.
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

// seam is a place where a text may be cut.
type seam struct {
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
		for from, covered := (seam{}), 0; from.bytes < len(text); {
			seams := window(text, from, size)
			end := ending(seams, len(text), max(covered+1, seams[0].runes+size/2))
			// An overlap followed by much white space would only repeat the chunk before.
			if end.runes > covered && !yield(Chunk{text[seams[0].bytes:end.bytes], seams[0].runes, end.runes}) {
				return
			}
			if from = end; end.runes > covered && end.bytes < len(text) {
				from = beginning(seams, end, overlap)
			}
			from, covered = seam{bytes: from.bytes, runes: from.runes}, max(covered, end.runes)
		}
	}
}

// window skips white space, and returns the seams from there to size code points on. There are two at least.
func window(text string, at seam, size int) (seams []seam) {
	var before string
	for state := -1; len(seams) == 0 || at.runes-seams[0].runes <= size; {
		var character string
		// No further than a chunk can reach, or each chunk of an endless character would read all the rest.
		character, _, _, state = uniseg.FirstGraphemeClusterInString(text[at.bytes:min(len(text), at.bytes+utf8.UTFMax*(size+2))], state)
		length := utf8.RuneCountInString(character)
		at.blank = strings.TrimSpace(character) == ""
		if len(seams) > 0 || !at.blank {
			at.strength = strength(before, text[at.bytes:])
			seams = append(seams, at)
		}
		switch {
		case character == "":
			return seams
		case len(seams) == 1 && length > size:
			return append(seams, seam{bytes: at.bytes + len(string([]rune(character)[:size])), runes: at.runes + size})
		}
		at.bytes, at.runes, before = at.bytes+len(character), at.runes+length, character
	}
	return seams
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
	case ends && lines == 1: // Any other line may only have been wrapped.
		return afterLine
	case ends && (gap != "" || last > unicode.MaxASCII):
		return afterSentence
	case gap != "":
		return afterWord
	}
	return inWord
}

// ending picks the last of the strongest seams. One before least has no strength, as it would leave a scrap.
func ending(seams []seam, textBytes, least int) seam {
	end := seam{strength: -1}
	for i, s := range seams[1:] {
		if s.bytes == textBytes {
			return s
		}
		if s.runes < least {
			s.strength = inWord
		}
		if followsText := !seams[i].blank; followsText && s.strength >= end.strength {
			end = s
		}
	}
	return end
}

// beginning picks where the chunk after end starts: the earliest word within the overlap,
// or character in a script without spaces.
func beginning(seams []seam, end seam, overlap int) seam {
	start, spaced := end, false
	for _, s := range seams[1:] {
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
