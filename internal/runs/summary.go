package runs

import (
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/platform/problem"
)

// What the Temporal UI shows of a run. It renders these as Markdown.

// quoted keeps a user's text from being read as Markdown.
func quoted(text string, limit int) string {
	return "`" + strings.NewReplacer("`", "'", "\n", " ", "\r", " ").Replace(problem.Clean(text, limit)) + "`"
}

// listedWaits keeps a summary under Temporal's limit of 400 bytes.
const listedWaits = 3

// summary names the activity or the timer that follows.
func (r *state) summary() string {
	attempt := fmt.Sprint("attempt ", r.Failures+1)
	if r.undoing() {
		attempt += " at the undo steps"
	}
	switch {
	case r.ended():
		return ""
	case r.Status == Waiting:
		return "waits for " + r.openWaits(listedWaits)
	case r.heldBack():
		return "waits for a limit"
	case r.Status == Running || r.due():
		return attempt
	case r.Failures > 0:
		return fmt.Sprintf("attempt %d failed: waits for %s", r.Failures, attempt)
	}
	return "waits to start"
}

func (r *state) openWaits(most int) string {
	var names []string
	for _, w := range r.Waits[:min(len(r.Waits), most)] {
		if names = append(names, quoted(w.Key, 48)); isPause(w) {
			names[len(names)-1] += "'s next try"
		}
	}
	if more := len(r.Waits) - most; more > 0 {
		names = append(names, fmt.Sprint(more, " more"))
	}
	return strings.Join(names, ", ")
}

// details are the workflow's current details.
func (r *state) details() string {
	lines := []string{"**" + r.Status + "**"}
	if r.LastKey != "" {
		lines = append(lines, "Last step: "+quoted(r.LastKey, 128))
	}
	if len(r.Waits) > 0 {
		lines = append(lines, "Waits for "+r.openWaits(10))
	}
	if r.Error != nil {
		lines = append(lines, quoted(r.Error.Headline(), 256))
	}
	return strings.Join(lines, "\n\n")
}
