package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^):]+)\)`) // One with a scheme has a colon.
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// hasAnchor reports whether GitHub gives one of the page's headings that anchor.
func (p *page) hasAnchor(anchor string) bool {
	return slices.ContainsFunc(p.prose, func(line string) bool {
		words := strings.TrimSpace(punctuation.ReplaceAllString(strings.ToLower(line), ""))
		return strings.HasPrefix(line, "#") && strings.ReplaceAll(words, " ", "-") == anchor
	})
}

func TestLinksResolve(t *testing.T) {
	for _, p := range pages(t, "docs/*.md", "docs/*/*.md") {
		for i, line := range p.prose {
			for _, match := range link.FindAllStringSubmatch(line, -1) {
				file, anchor, _ := strings.Cut(match[1], "#")
				target := p.path
				if file != "" {
					target = filepath.Join(filepath.Dir(p.path), file)
				}
				if _, err := os.Stat(target); err != nil || anchor != "" && !readPage(t, target).hasAnchor(anchor) {
					t.Errorf("%s:%d: %s leads nowhere", p.path, i+1, match[1])
				}
			}
		}
	}
}
