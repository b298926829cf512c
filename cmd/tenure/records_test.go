package main_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestRecordsAreImportedAndSearchedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	file := filepath.Join(t.TempDir(), "notes.jsonl")
	const lines = `{"key": 1, "title": "Refunds", "body": "take a\u001b[2J week", "year": 2024}
{"key": 2, "title": "Old refunds", "body": "took a month", "year": 1999}
`
	Check(t, os.WriteFile(file, []byte(lines), 0o600))
	fields := []string{"--id-field", "key", "--text-field", "title", "--text-field", "body"}
	done := s.CLI(append([]string{"records", "import", "notes", file, "--embedding", "builtin/hashing", "--json"}, fields...)...)
	Equal(t, done.Code, 0)
	Contains(t, done.Stderr, "made collection notes")
	Equal(t, Response{T: t, Body: []byte(done.Stdout)}.Raw("records"), "2")

	found := s.CLI("records", "search", "notes", "refund", "time", "--filter", `{"field": "year", "op": "gt", "value": 2000}`)
	Equal(t, strings.Fields(found.Stdout)[4:], []string{"1", "Refunds", "take", "a", "[2J", "week"})

	piped := Command(s.Env(), Binary(t), append([]string{"records", "import", "notes", "-"}, fields...)...)
	piped.Stdin = strings.NewReader(lines + `{"key": 3}`)
	failed := Run(t, piped)
	Equal(t, Result{Stdout: failed.Stdout, Code: failed.Code}, Result{Code: 1})
	Contains(t, failed.Stderr, `line 3: "title": is missing`)
	Contains(t, s.CLI("records", "import", "notes", file, "--language", "french").Stderr, "settings never change")
	Contains(t, s.CLI("records", "search", "none", "refund").Stderr, `no collection "none"`)
}
