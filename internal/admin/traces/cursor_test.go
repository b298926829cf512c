package traces

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

func FuzzCursor(f *testing.F) {
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	for _, seed := range []string{`"` + id + `"`, `"` + id + `00"`, `"abc"`, `"\u0000"`, `null`, `{}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, cursor []byte) {
		got, err := before(op.Paging{Cursor: base64.RawURLEncoding.EncodeToString(cursor)})
		var text string
		switch {
		case len(cursor) == 0 || problem.Is(err, "invalid_request"):
		case err != nil || json.Unmarshal(cursor, &text) != nil || !strings.EqualFold(text, hex.EncodeToString(got[:])):
			t.Fatalf("%q was read as %x: %v", cursor, got, err)
		}
	})
}
