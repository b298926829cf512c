package op_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// FuzzCursor holds that any text is refused or gives a key that Postgres can take, and that a real cursor gives its key back.
func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "x", "eyJpZCI6ImEifQ", "eyJpZCI6Ilx1MDAwMCJ9", `a\u0000`, "é/.."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		storable := func(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }
		key, err := op.Paging{Cursor: text}.Before()
		if (err != nil && !problem.Is(err, "invalid_request")) || (err == nil && !storable(key.ID)) {
			t.Fatalf("cursor %q gave %q, %v", text, key.ID, err)
		}
		if !storable(text) {
			return
		}
		page, err := op.PageUpTo([]string{text}, func(id string) op.Newest { return op.Newest{ID: id} })
		if err == nil {
			key, err = op.Paging{Cursor: *page.NextCursor}.Before()
		}
		if err != nil || key.ID != text {
			t.Fatalf("key %q came back as %q, %v", text, key.ID, err)
		}
	})
}
