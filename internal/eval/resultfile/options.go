package resultfile

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Options settle what a file of results leaves open.
type Options struct {
	// Columns maps a field to its name or dotted path in the file.
	Columns map[string]string
	// Metric names the score, where a file has several.
	Metric string
	// Where keeps the rows that have one of the values, for each of its fields.
	Where map[string][]string
	Scale Scale
	// Slice names the field to read into each row's Slice.
	Slice string
}

// Scale is the scores that stand for 0 and 1. Its zero value leaves scores as they are.
type Scale struct{ worst, best float64 }

// Set reads LOW..HIGH.
func (s *Scale) Set(text string) error {
	low, high, _ := strings.Cut(text, "..")
	worst, lowErr := strconv.ParseFloat(low, 64)
	best, highErr := strconv.ParseFloat(high, 64)
	if size := math.Abs(best - worst); lowErr != nil || highErr != nil || !(size > 0 && size < math.MaxFloat64) {
		return fmt.Errorf("%q is not two different numbers, such as 1..5", text)
	}
	*s = Scale{worst, best}
	return nil
}

func (s *Scale) String() string {
	if *s == (Scale{}) {
		return ""
	}
	return fmt.Sprintf("%g..%g", s.worst, s.best)
}

// Type names the flag's kind of value.
func (*Scale) Type() string { return "scale" }

func (s *Scale) apply(score *float64) *float64 {
	if score == nil || *s == (Scale{}) {
		return score
	}
	return new((*score-s.worst)/(s.best-s.worst) + 0) // Adding 0 turns -0 into 0.
}

// The fields of one arm's results.
const (
	fieldID      = "id"
	fieldScore   = "score"
	fieldEpoch   = "epoch"
	fieldError   = "error"
	fieldCached  = "cached"
	fieldCost    = "cost"
	fieldLatency = "latency_ms"
	fieldSeconds = "latency_s"
	fieldTokens  = "tokens"
	fieldInput   = "input"
	fieldOutput  = "output"
)

var (
	armFields = []string{fieldID, fieldScore, fieldEpoch, fieldError, fieldCached, fieldCost, fieldLatency, fieldSeconds, fieldTokens, fieldInput, fieldOutput}
	// synonyms are the other names by which a flag may call a field.
	synonyms = map[string][]string{
		caseID: {fieldID}, fieldID: {caseID}, utility: {fieldScore}, fieldScore: {utility},
		cost: {fieldCost, candidateCost}, fieldCost: {cost, candidateCost}, latency: {candidateLatency}, "latency": {latency, candidateLatency},
	}
)

// usualNames are the columns that fill a field with no flag, best first.
var usualNames = map[string][]string{
	fieldID:      {caseID, "instance_id", "task_id", "sample_id", "doc_id", "question_id", "problem_id", "test_id", "example_id", "item_id", "id"},
	fieldScore:   {"passed", "pass", "correct", "is_correct", "success", "resolved", "solved", "reward", "accuracy", "acc", "exact_match", "grade"},
	fieldEpoch:   {"epoch", "repeat", "repetition", "trial", "seed", "run"},
	fieldError:   {"error", "error_message", "exception"},
	fieldCached:  {"cached", "cache_hit", "from_cache"},
	fieldCost:    {cost, "cost", "cost_usd", "total_cost"},
	fieldLatency: {latency, "duration_ms", "elapsed_ms", "time_ms"},
	fieldSeconds: {"latency_s", "latency_seconds", "duration_s", "duration_seconds", "elapsed_s", "total_time"},
	fieldTokens:  {"tokens", "total_tokens", "usage.total_tokens"},
	fieldInput:   {"input", "question", "query", "prompt"},
	fieldOutput:  {"output", "response", "completion", "prediction", "answer"},
}

// These are taken only if a file has none of the usual names.
var (
	fallbackIDs    = []string{"task", "case", "test", "name", "question", "input"}
	fallbackScores = []string{"result", "outcome", "status"}
)

// noColumn, as a column's name, says that a file does not have the field.
const noColumn = "-"

// byField checks the fields that a flag names, and gives each under its known name.
func byField(flag string, given map[string]string, known []string) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		names := append([]string{name}, synonyms[name]...)
		i := slices.IndexFunc(names, func(name string) bool { return slices.Contains(known, name) })
		if i < 0 {
			return nil, fmt.Errorf("%s %s: the fields here are %s", flag, name, strings.Join(known, ", "))
		}
		if values[names[i]] != "" {
			return nil, fmt.Errorf("%s: %s is given twice", flag, names[i])
		}
		values[names[i]] = given[name]
	}
	return values, nil
}

// alternatives are the names that a flag gives: its whole value, or else each of a list.
func alternatives(names string) []string {
	if !strings.Contains(names, ",") {
		return []string{names}
	}
	return append([]string{names}, strings.Split(names, ",")...)
}

// fieldPaths are the places where a field of --where or --slice may be.
func fieldPaths(name string) []string {
	return []string{name, "metadata." + name, "vars." + name, "doc." + name, "testCase.metadata." + name, strings.TrimPrefix(name, "vars.")}
}

// metricPaths are the places where plain rows may have a metric.
func metricPaths(metric string) (paths []string) {
	for _, name := range alternatives(metric) {
		paths = append(paths, name, "scores."+name, "metrics."+name)
	}
	return paths
}

// layout wants every column that the options or the usual names could pick.
func (o *Options) layout() layout {
	ids := slices.Concat(usualNames[fieldID], fallbackIDs)
	others := slices.Concat(pairFields, armColumns, fallbackScores, []string{utility, fieldScore, "latency", "duration"})
	idColumn := caseID
	for _, names := range usualNames {
		others = append(others, names...)
	}
	for field, names := range o.Columns {
		if others = append(others, alternatives(names)...); field == fieldID || field == caseID {
			ids, idColumn = alternatives(names), names
		}
	}
	for field := range o.Where {
		others = append(others, fieldPaths(field)...)
	}
	if o.Slice != "" {
		others = append(others, fieldPaths(o.Slice)...)
	}
	if o.Metric != "" {
		others = append(others, metricPaths(o.Metric)...)
	}
	l := newLayout(idColumn, ids, others)
	delete(l.wanted, "")
	l.flagged = len(o.Columns)+len(o.Where) > 0 || o.Slice != ""
	return l
}
