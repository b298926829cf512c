// Package resultfile reads users' files: the results of evaluations, an experiment's cases and the ledger's entries.
//
// Receipts cannot be undone, and a verdict gates a release. So a file is read and checked in
// full before it is used, and an ambiguous one is refused with the line or the choices in question.
package resultfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one file or folder. No policy takes more trials.
const (
	maxFileBytes     = 256 << 20
	maxUnpackedBytes = 2 << 30
	maxRows          = 1_000_000
)

// readBytes returns a file's content. The path "-" is standard input.
func readBytes(path string, limit int64) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	size := info.Size()
	if size <= limit {
		content.Grow(int(size) + bytes.MinRead)
		size, err = content.ReadFrom(io.LimitReader(file, limit+1))
	}
	if size > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	return content.Bytes(), err
}

// readText returns a file as UTF-8.
func readText(path string, limit int64) ([]byte, error) {
	content, err := readBytes(path, limit)
	if err != nil {
		return nil, err
	}
	return decodeText(path, content)
}

func decodeText(path string, content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(utf.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s line %d is not UTF-8 text: save the file as UTF-8, and a spreadsheet as CSV UTF-8", path, number)
		}
	}
	return text, nil
}

// readTable reads the wanted columns of a file in any format, or of a folder of lm-eval's samples.
func readTable(path string, l layout) (*table, error) {
	t := newTable(path, l)
	err := t.read()
	if err == nil && len(t.rows) == 0 {
		err = fmt.Errorf("%s has no cases", path)
	}
	return t, err
}

func (t *table) read() error {
	if info, err := os.Stat(t.path); err == nil && info.IsDir() {
		return t.readLMEvalFolder()
	}
	content, err := readBytes(t.path, maxFileBytes)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(content, []byte("PK\x03\x04")) {
		return t.readInspectArchive(content)
	}
	text, err := decodeText(t.path, content)
	switch {
	case err != nil || len(bytes.TrimSpace(text)) == 0:
		return err
	case isJSON(t.path, text):
		return t.readJSON(text)
	}
	return t.readDelimited(text)
}

// isJSON goes by the extension only where a text could begin either format, so that an error speaks of the right one.
func isJSON(path string, text []byte) bool {
	extension := strings.ToLower(filepath.Ext(path))
	if strings.Contains(extension, "json") {
		return true
	}
	text = bytes.TrimSpace(text)
	inner, array := bytes.CutPrefix(text, []byte("["))
	inner = bytes.TrimSpace(inner)
	return bytes.HasPrefix(inner, []byte("{")) || (array && bytes.HasPrefix(inner, []byte("]")))
}
