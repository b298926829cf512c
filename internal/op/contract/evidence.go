package contract

import (
	_ "embed" // For evidence.txt.
	"strings"
)

//go:embed evidence.txt
var evidence string

// Evidence maps each operation's id to the Go tests that the catalog cites for it.
// "make evidence" derives it from a recorded test run, and testkit fails a cited test that does not make the call.
func Evidence() map[string][]string {
	tests := map[string][]string{}
	for line := range strings.Lines(evidence) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] != "#" {
			tests[fields[0]] = fields[1:]
		}
	}
	return tests
}
