// Package docs_test runs the code of README.md and of the manual, and checks their links.
package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestMain(m *testing.M) { Main(m) }

// block is fenced code. Its name is its language and its number among the page's blocks of that language: "sh 2".
type block struct {
	name, language, code string
	line                 int
	notRun, used         bool
}

type page struct {
	path   string
	prose  []string // By line, with those of blocks left empty.
	blocks []*block
}

func readPage(t *testing.T, path string) *page {
	t.Helper()
	p, count := &page{path: path}, map[string]int{}
	var open *block
	for line := range strings.Lines(read(t, path)) {
		info, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			language, _, _ := strings.Cut(info, " ")
			open = &block{language: language, line: len(p.prose) + 1, notRun: info == "sh not-run"}
			if !open.notRun {
				count[language]++
				open.name = fmt.Sprint(language, " ", count[language])
			}
			p.blocks = append(p.blocks, open)
		case fence:
			open = nil
		case open != nil:
			open.code += line
		}
		if fence || open != nil {
			line = ""
		}
		p.prose = append(p.prose, line)
	}
	return p
}

// use returns the code of the block with that name.
func (p *page) use(t *testing.T, name string) string {
	t.Helper()
	i := slices.IndexFunc(p.blocks, func(b *block) bool { return b.name == name })
	if i < 0 {
		t.Fatalf("%s has no block %q", p.path, name)
	}
	p.blocks[i].used = true
	return p.blocks[i].code
}

// pages returns the README and the pages that match the patterns.
func pages(t *testing.T, patterns ...string) (all []*page) {
	t.Helper()
	for _, pattern := range append([]string{"README.md"}, patterns...) {
		paths, err := filepath.Glob(Root(pattern))
		Check(t, err)
		for _, path := range paths {
			all = append(all, readPage(t, path))
		}
	}
	return all
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
