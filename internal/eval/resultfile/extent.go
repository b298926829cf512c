package resultfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tenure/tenure/ledger"
)

// An import stops at the decision, so its receipts alone do not show that the file went on.
// The detail of the first qualification case that it sends therefore begins with its extent.
var extentNote = regexp.MustCompile(`^\[import of (\d{1,7}) cases, (\d{1,7}) to send(?:: ([^\]]*))?\] ?`)

// Extent is what an import says of its whole file.
type Extent struct {
	// Cases counts those of the file, and Pending the qualification cases that had no receipt.
	Cases, Pending int
	// Verdict is that of comparing the whole file, in words.
	Verdict string
}

// ExtentOf returns the extent of the import that began with this submission, or nil.
func ExtentOf(s *ledger.Submission) *Extent {
	if s.Detail == nil {
		return nil
	}
	match := extentNote.FindStringSubmatch(*s.Detail)
	if match == nil {
		return nil
	}
	cases, _ := strconv.Atoi(match[1]) // The pattern allows only a few digits.
	pending, _ := strconv.Atoi(match[2])
	return &Extent{cases, pending, match[3]}
}

func (e Extent) mark(s *ledger.Submission) {
	text := fmt.Sprintf("[import of %d cases, %d to send", e.Cases, e.Pending)
	if e.Verdict != "" {
		text += ": " + e.Verdict
	}
	if text += "]"; s.Detail != nil {
		text += " " + *s.Detail
	}
	if len(text) <= ledger.MaxReferenceBytes {
		s.Detail = &text
	}
}

// unmarked is a submission as its file had it.
func unmarked(s ledger.Submission) ledger.Submission {
	if s.Detail != nil {
		s.Detail = detail(strings.TrimPrefix(*s.Detail, extentNote.FindString(*s.Detail)), nil)
	}
	return s
}
