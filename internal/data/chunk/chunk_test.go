package chunk

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/rivo/uniseg"
	"pgregory.net/rapid"
)

func texts() *rapid.Generator[string] {
	parts := rapid.OneOf(rapid.SampledFrom([]string{
		"word", "a", " ", " ", " ", "\n", "\r\n", "\n\n", ". ", "。", "漢字", "e\u0301", "👩‍👩‍👧", "🇳🇱", "\u00a0", "\u0301", "\u0600",
		strings.Repeat(" ", 40), strings.Repeat("x", 40), "z" + strings.Repeat("\u0301", 30),
	}), rapid.StringN(1, 3, -1))
	return rapid.Map(rapid.SliceOfN(parts, 0, 200), func(parts []string) string { return strings.Join(parts, "") })
}

// insideCharacters returns the offsets at which a cut would split a character that fits in a chunk.
func insideCharacters(text string, size int) map[int]bool {
	inside, offset := map[int]bool{}, 0
	for g := uniseg.NewGraphemes(strings.TrimRightFunc(text, unicode.IsSpace)); g.Next(); offset += len(g.Runes()) {
		for i := 1; i < len(g.Runes()) && len(g.Runes()) <= size; i++ {
			inside[offset+i] = true
		}
	}
	return inside
}

func TestChunksCoverTheTextAndKeepCharactersWhole(t *testing.T) {
	for seed := range 3000 {
		text, size := texts().Example(seed), rapid.IntRange(1, 80).Example(seed)
		overlap := rapid.IntRange(0, size/2).Example(seed + 1)
		chunks, runes, inside := slices.Collect(Split(text, size, overlap)), []rune(text), insideCharacters(text, size)
		fail := func(fault string, c any) {
			t.Fatalf("size %d, overlap %d: %s: %+q\nin %+q", size, overlap, fault, c, text)
		}
		before := Chunk{Start: -1}
		for _, c := range chunks {
			switch {
			case string(runes[c.Start:c.End]) != c.Text:
				fail("the offsets do not select the text", c.Text)
			case c.End-c.Start > size || c.Start == c.End:
				fail("a chunk is too long or empty", c.Text)
			case inside[c.Start] || inside[c.End]:
				fail("a character is split", c.Text)
			case c.Start <= before.Start || c.End <= before.End || before.End-c.Start > overlap:
				fail("a chunk repeats too much", c.Text)
			case c.Start > before.End && strings.TrimSpace(string(runes[before.End:c.Start])) != "":
				fail("text is lost before", c.Text)
			}
			before = c
		}
		if rest := string(runes[before.End:]); strings.TrimSpace(rest) != "" {
			fail("the end is lost", rest)
		}
		for _, space := range []string{" ", "\n", strings.Repeat("\r\n\t\u3000", 50)} {
			if !slices.Equal(slices.Collect(Split(text+space, size, overlap)), chunks) {
				fail("trailing white space changes the chunks", space)
			}
		}
	}
}

func TestCutsFallWhereAReaderWouldPause(t *testing.T) {
	for _, c := range []struct {
		text          string
		size, overlap int
		want          string
	}{
		{"One two three four.\n\nFive. Six seven eight.", 30, 0, "One two three four.|Five. Six seven eight."},
		{"One two three four. Five six seven eight.", 30, 0, "One two three four.|Five six seven eight."},
		{"Hi. One two three four five six", 20, 0, "Hi. One two three|four five six"},
		{"one two three four five six", 14, 6, "one two three|three four|four five six"},
		{"春が来た。夏が来た。秋が来た。", 12, 0, "春が来た。夏が来た。|秋が来た。"},
		{"abcdefghij", 4, 1, "abcd|defg|ghij"},
		{" \n ", 4, 1, ""},
	} {
		var got []string
		for part := range Split(c.text, c.size, c.overlap) {
			got = append(got, part.Text)
		}
		if strings.Join(got, "|") != c.want {
			t.Errorf("%q gives %q, want %q", c.text, got, c.want)
		}
	}
}
