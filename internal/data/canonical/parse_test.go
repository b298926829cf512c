package canonical

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/platform/problem"
)

func TestNumbersSortExactly(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	spelling := func() string {
		return pick("", "-") + pick("0", "1", "10", "12", "100", "99", "9007199254740992", "9007199254740993") +
			pick("", ".0", ".01", ".1", ".10", ".12", ".000000000000000000001") + pick("", "", "e0", "e1", "E-1", "e+2", "e-400", "e400", "e47", "e48")
	}
	for range 20_000 {
		a, b := spelling(), spelling()
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		if got := bytes.Compare(numberKey(a), numberKey(b)); got != x.Cmp(y) {
			t.Fatalf("%s and %s compare as %d", a, b, got)
		}
	}
}

// requireStorable fails at a text that Postgres would refuse.
func requireStorable(t *testing.T, values []any) {
	for _, v := range values {
		if text, ok := v.(string); ok && (strings.ContainsRune(text, 0) || !utf8.ValidString(text)) {
			t.Fatalf("%q would reach Postgres", text)
		}
	}
}

func requireRefusal(t *testing.T, err error) {
	if p := problem.As(err); p == nil || p.Status >= 500 {
		t.Fatalf("not a refusal: %v", err)
	}
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{`{"type":"a","id":"b"}`, `{"value":"AgI=","type":"a","id":"b"}`, `{"type":"\u0000","id":"b"}`, `{"id":"\\\u0000"}`, `7`, `null`} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, cursor []byte, ranged bool) {
		in := queryInput{Paging: op.Paging{Cursor: base64.RawURLEncoding.EncodeToString(cursor)}}
		if ranged {
			in.Range = &IndexRange{Index: "n"}
		}
		q, err := in.search("acme", "default")
		if err != nil {
			requireRefusal(t, err)
			return
		}
		requireStorable(t, q.args)
	})
}

// FuzzRestore gives its input the right digest, which would otherwise refuse nearly all of them.
func FuzzRestore(f *testing.F) {
	export, err := os.ReadFile("testdata/export-v1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	lines := bytes.SplitAfter(export, []byte("\n"))
	f.Add(bytes.Join(lines[1:len(lines)-2], nil))
	for _, line := range lines {
		f.Add(line)
	}
	s := New(nil, op.NewRegistry(limits.Default(), slog.New(slog.DiscardHandler)), nil)
	f.Fuzz(func(t *testing.T, input []byte) {
		text := exportHeader + string(input)
		digest := sha256.Sum256([]byte(text))
		text += exportTrailer(digest[:])
		_, _, err := verifyExport(strings.NewReader(text), int64(len(text)-1-len(input)/2))
		requireRefusal(t, err)
		body, _, err := verifyExport(strings.NewReader(text), int64(len(text)))
		if err != nil {
			t.Fatal(err)
		}
		revisions := map[string]bool{}
		l := newLoader(&op.Call{Caller: &authz.Caller{}}, func(table *table) error {
			for _, row := range table.rows {
				requireStorable(t, row)
				if table.name != "canonical_revisions" {
					continue
				}
				key, data := fmt.Sprintf("%q %d", row[2:4], row[4]), row[5].([]byte)
				if revisions[key] || (data != nil && !json.Valid(data)) {
					t.Fatalf("revision %s is repeated, or its data %q is not JSON", key, data)
				}
				revisions[key] = true
			}
			return nil
		})
		if err := s.readLines(body, l); err != nil {
			requireRefusal(t, err)
		} else if rest, _ := io.ReadAll(body); len(rest) > 0 || int64(len(revisions)) != l.receipt.Revisions {
			t.Fatalf("loaded %d revisions, counted %d and left %q", len(revisions), l.receipt.Revisions, rest)
		}
	})
}
