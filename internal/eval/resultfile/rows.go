package resultfile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/ledger"
)

// read fills a side from a table.
func (r *armReader) read(t *table, s *side, withUsage bool) error {
	keys := map[string]string{}
	for _, field := range []string{fieldEpoch, fieldError, fieldCached, fieldInput, fieldOutput} {
		keys[field] = r.choose(t, field)
	}
	if err := cmp.Or(t.use(keys[fieldEpoch], fieldEpoch), t.use(keys[fieldError], fieldError), t.use(keys[fieldCached], fieldCached)); err != nil {
		return err
	}
	ids, err := r.readIDs(t, s, keys[fieldEpoch])
	if err != nil {
		return err
	}
	scoreKeys, err := t.chooseScore(r.columns[fieldScore], r.Metric)
	if err != nil {
		return err
	}
	if r.found[fieldScore] = true; scoreKeys == nil && r.stated[utility] == "" {
		return fmt.Errorf("%s has no column of scores; it has %.60q. Name it with --metric NAME", t.path, t.names)
	}
	var sliceKey string
	if r.Slice != "" {
		if sliceKey, err = t.field("--slice", r.Slice); err != nil {
			return err
		}
	}
	numbers := slices.Clone(scoreKeys)
	for _, field := range usageFields {
		if withUsage {
			keys[field] = r.choose(t, field)
			numbers = append(numbers, keys[field])
		}
	}
	mark, err := t.notation(numbers)
	if err != nil {
		return err
	}
	s.Metric, s.Rows, s.places = strings.Join(t.namesOf(scoreKeys), ", "), make([]compare.Row, len(t.rows)), make([]place, len(t.rows))
	for i, row := range t.rows {
		to := &s.Rows[i]
		to.ID, to.Slice, s.places[i] = ids[i], clip(row.cells[sliceKey]), row.at
		to.Input, to.Output = clip(row.cells[keys[fieldInput]]), clip(row.cells[keys[fieldOutput]])
		to.Cached = isYes(row.cells[keys[fieldCached]])
		if to.Error = t.errorOf(row, keys[fieldError], r.columns[fieldError] == ""); to.Error != "" {
			continue
		}
		if to.Score, err = t.score(row, mark, scoreKeys); err != nil {
			return err
		}
		to.Score = r.Scale.apply(to.Score)
	}
	if withUsage {
		err = r.readUsage(t, s, mark, keys)
	}
	s.unread = t.unread()
	return err
}

// choose is the table's, but takes no usual name for a field whose value is stated.
func (r *armReader) choose(t *table, field string) string {
	named := r.columns[field]
	if name := map[string]string{fieldCost: cost, fieldLatency: latency, fieldSeconds: latency}[field]; named == "" && t.format == "" && r.stated[name] != "" {
		if field == fieldSeconds {
			return ""
		}
		return t.first(name)
	}
	if named == noColumn || (named == "" && field == fieldLatency && r.columns[fieldSeconds] != "") || (named == "" && field == fieldSeconds && r.columns[fieldLatency] != "") {
		return ""
	}
	key := t.choose(field, named)
	r.found[field] = r.found[field] || key != ""
	return key
}

func (r *armReader) readIDs(t *table, s *side, epochKey string) ([]string, error) {
	named := r.columns[fieldID]
	key, err := t.chooseID(named, epochKey)
	if err != nil {
		return nil, err
	}
	r.found[fieldID], s.Numbered = true, epochKey != ""
	ids := make([]string, len(t.rows))
	for i, row := range t.rows {
		if ids[i] = row.cells[key]; t.format == promptfoo || key == "input" || key == "question" {
			ids[i] = shortID(ids[i])
		}
		if err := checkID(ids[i]); err != nil {
			return nil, t.fault(row, key, "%v", err)
		}
	}
	if tasks := taskIDs(ids); tasks != nil && named != "" {
		r.note("Ids such as %.80q in %s look like epochs of %d cases. Each counts as a case, since --column named them.", slices.Min(ids), t.path, countDistinct(tasks))
	} else if tasks != nil {
		r.note("Ids such as %.80q in %s were read as epochs of %d cases. If each is a case, name their column with --column id=NAME.", slices.Min(ids), t.path, countDistinct(tasks))
		s.Numbered = true
		return tasks, t.refuseMixedRuns(ids, epochKey, false)
	}
	if cases := countDistinct(ids); cases < len(ids) {
		if err := t.refuseMixedRuns(ids, epochKey, r.columns[fieldEpoch] != ""); err != nil {
			return nil, err
		}
		if r.stated != nil && epochKey == "" && t.format == "" {
			return nil, t.refuseRepeats(ids, key, epochAdvice)
		}
		r.note("%s has %d answers to %d cases. The epochs of a case were averaged.", s.Name, len(ids), cases)
	}
	if named == "" && t.format == "" {
		err = t.refuseRowIDs(ids, key, epochKey)
	}
	return ids, err
}

func (t *table) refuseRepeats(ids []string, key, advice string) error {
	lines := make(map[string]int, len(ids))
	for i, id := range ids {
		if first, seen := lines[id]; seen {
			return t.fault(t.rows[i], key, "repeats the case of line %d. %s", first, advice)
		}
		lines[id] = t.rows[i].at.line
	}
	return nil
}

// shortID makes an id of a case's text, which may be long.
func shortID(text string) string {
	if len(text) <= ledger.MaxIDBytes && !strings.ContainsRune(text, 0) {
		return text
	}
	hash := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s %x", problem.Clean(text, 100), hash[:12])
}

const ellipsis = "…"

// clip keeps as much of a text as a report shows.
func clip(text string) string {
	if len(text) <= 2000 {
		return text
	}
	return problem.Clean(text, 2000)
}

// errorOf returns a row's error, or "" if it has none. Plain rows may also give it as a status.
func (t *table) errorOf(r row, key string, orStatus bool) string {
	switch cell := strings.TrimSpace(r.cells[key]); {
	case t.format != "" && cell != "", !isNo(cell):
		return clip(cell)
	case orStatus && t.format == "" && slices.Contains(failedStatuses, fold(r.cells["status"])):
		return r.cells["status"]
	}
	return ""
}

var failedStatuses = []string{"error", "errored", "exception", "timeout", "timedout", "cancelled", "canceled", "incomplete", "ratelimited"}

// isNo reports whether a cell says that there is no error.
func isNo(cell string) bool {
	return slices.Contains([]string{"", "0", "0.0", "0,0", "false", "no", "n", "none", "null", "nan", "na", "n/a", "#n/a", "ok", "{}", "[]"}, fold(cell))
}

// isYes takes no other number than 1, since a column "cached" may count tokens.
func isYes(cell string) bool {
	return slices.Contains([]string{"true", "yes", "y", "hit", "1", "1.0", "1,0"}, fold(cell))
}

var (
	scoreWords = map[string]string{
		"pass": "1", "passed": "1", "yes": "1", "correct": "1", "success": "1", "resolved": "1",
		"fail": "0", "failed": "0", "no": "0", "incorrect": "0", "failure": "0", "unresolved": "0", "error": "null",
	}
	inspectGrades = map[string]string{"C": "1", "P": "0.5", "I": "0", "N": "0"}
)

func (t *table) score(r row, mark notation, keys []string) (*float64, error) {
	i := slices.IndexFunc(keys, func(key string) bool { return r.cells[key] != "" })
	if i < 0 && t.format == lmEval {
		return nil, fmt.Errorf("%s has no metric %s: list each task's metric as --metric A,B, or choose tasks with --where task=NAME", r.at, strings.Join(t.namesOf(keys), " or "))
	}
	if i < 0 {
		return nil, nil
	}
	cell := r.cells[keys[i]]
	if t.format == inspect {
		cell = cmp.Or(inspectGrades[cell], cell)
	}
	score, err := t.number(mark, cmp.Or(scoreWords[strings.ToLower(strings.TrimSpace(cell))], cell))
	if err != nil {
		return nil, t.fault(r, keys[i], "%v", err)
	}
	return score, nil
}
