package console

import (
	"encoding/json"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/platform/problem"
)

var formats = template.FuncMap{
	"ago": ago, "span": span, "between": between, "size": size, "excerpt": excerptOf, "short": short, "question": questionPath,
	"words":   func(name string) string { return strings.ReplaceAll(name, "_", " ") },
	"stamp":   func(at time.Time) string { return at.UTC().Format("2 Jan 2006, 15:04:05 UTC") },
	"amount":  func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) },
	"queued":  func(reason string) string { return queuedReasons[reason] },
	"unnamed": unnamed,
	"list":    func(items ...string) []string { return items },
}

var queuedReasons = map[string]string{
	"start_time": "until its start time", "backoff": "before its next attempt", "limit": "held by a limit",
	"no_worker": "no worker is polling", "backlog": "behind other runs",
}

func span(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "<1 ms"
	case d < time.Second:
		return fmt.Sprint(d.Milliseconds(), " ms")
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

// between runs to now if there is no end.
func between(start time.Time, end *time.Time) string {
	if end == nil {
		return span(time.Since(start))
	}
	return span(end.Sub(start))
}

func ago(at time.Time) string {
	switch d := time.Since(at); {
	case d < -time.Second:
		return "in " + span(-d)
	case d < 10*time.Second:
		return "just now"
	default:
		return span(d) + " ago"
	}
}

func size(bytes int64) string {
	for _, unit := range []struct {
		name  string
		bytes int64
	}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}} {
		if bytes >= unit.bytes {
			return fmt.Sprintf("%.1f %s", float64(bytes)/float64(unit.bytes), unit.name)
		}
	}
	return fmt.Sprint(bytes, " bytes")
}

func short(limit int, text string) string { return problem.Clean(text, limit) }

// unnamed takes the class off a message that begins with it, as Python's do.
func unnamed(class, message string) string {
	if name, rest, found := strings.Cut(message, ": "); found && (name == class || strings.HasSuffix(name, "."+class)) {
		return rest
	}
	return message
}

// excerpt is as much of a user's JSON as a page shows.
type excerpt struct {
	Text string
	// Whole is the size of a value that was cut, and otherwise 0.
	Whole int64
}

const excerptBytes = 16 << 10

func excerptOf(value json.RawMessage) excerpt {
	text := jsontext.Value(value)
	// Indenting what is deeply nested makes it many times larger.
	if len(value) <= excerptBytes && strings.Count(string(value), "[")+strings.Count(string(value), "{") < 500 {
		text = text.Clone()
		_ = text.Format(jsontext.WithIndent("  ")) // What cannot be formatted is shown as it is.
	}
	if len(value) <= excerptBytes {
		return excerpt{Text: string(text)}
	}
	return excerpt{short(excerptBytes, string(text[:excerptBytes+1])), int64(len(value))}
}
