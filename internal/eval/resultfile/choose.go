package resultfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// first returns the key of the first of the names that the file has, or "".
func (t *table) first(names ...string) string {
	for _, name := range names {
		if key := fold(name); t.columns[key] != "" {
			return key
		}
	}
	return ""
}

func (t *table) present(names []string) (keys []string) {
	for _, name := range names {
		if key := t.first(name); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t *table) namesOf(keys []string) (names []string) {
	for _, key := range keys {
		names = append(names, t.columns[key])
	}
	return names
}

func (t *table) noSuchColumn(name, field string) error {
	return fmt.Errorf("%s has no column %q; it has %.60q. Name the right one with --column %s=NAME", t.path, name, t.names, field)
}

// choose returns the key of a field's column, or "": the one named, or else the tool's, or else the first of a usual name.
func (t *table) choose(field, named string) string {
	switch {
	case named != "":
		return t.first(alternatives(named)...)
	case t.format == "":
		// A column of a usual name that cannot give one value is something else, unless it has errors or texts to show.
		mayBeFlawed := field == fieldID || field == fieldError || field == fieldInput || field == fieldOutput
		for _, key := range t.present(usualNames[field]) {
			if mayBeFlawed || t.flaws[key] == nil || key == fold(cost) || key == fold(latency) {
				return key
			}
		}
	case t.columns[toolKey+field] != "":
		return toolKey + field
	}
	return ""
}

// chooseID refuses to guess between columns that group the rows differently, unless the epochs show which is the case's.
func (t *table) chooseID(named, epochKey string) (key string, err error) {
	key = t.choose(fieldID, named)
	if keys := t.present(usualNames[fieldID]); named == "" && t.format == "" && len(keys) > 1 && key != fold(caseID) {
		counts := map[int]string{}
		for _, key := range slices.Backward(keys) {
			counts[len(t.values(key))] = key
		}
		if len(counts) > 1 && epochKey != "" {
			delete(counts, len(t.rows))
		}
		if len(counts) > 1 {
			return "", fmt.Errorf("%s has several columns that could name a case, and they group its rows differently. Choose one:%s",
				t.path, listChoices("--column id=", t.namesOf(keys)))
		}
		key = slices.Collect(maps.Values(counts))[0]
	}
	if key == "" && named == "" {
		key = t.first(fallbackIDs...)
	}
	if key == "" {
		return "", t.noSuchColumn(cmp.Or(named, caseID), caseID)
	}
	if err := t.use(key, caseID); err != nil {
		return "", err
	}
	return key, t.refuseSummary(key)
}

// chooseScore returns the keys of which each row's first holds its score.
func (t *table) chooseScore(named, metric string) (keys []string, err error) {
	switch {
	case named != "":
		if keys = t.present(alternatives(named)); keys == nil {
			return nil, t.noSuchColumn(named, fieldScore)
		}
	case t.format != "":
		return t.chooseMetric(metric)
	case metric != "":
		if keys = t.present(metricPaths(metric)); keys == nil {
			return nil, fmt.Errorf("%s has no metric %q; its columns are %.60q", t.path, metric, t.names)
		}
	default:
		if key := t.first(utility, fieldScore); key != "" {
			keys = []string{key}
		} else if keys = t.present(usualNames[fieldScore]); keys == nil {
			keys = t.present(fallbackScores)
		}
		if len(keys) > 1 {
			return nil, fmt.Errorf("%s has several columns that could be the score. Choose one:%s", t.path, listChoices("--metric ", t.namesOf(keys)))
		}
	}
	for _, key := range keys {
		if err := t.use(key, fieldScore); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// chooseMetric is chooseScore for a tool's format.
func (t *table) chooseMetric(metric string) (keys []string, err error) {
	found, mostInRow := map[string]bool{}, 0
	for _, r := range t.rows {
		inRow := 0
		for key := range r.cells {
			if strings.HasPrefix(key, metricKey) {
				found[key], inRow = true, inRow+1
			}
		}
		mostInRow = max(mostInRow, inRow)
	}
	all := slices.Sorted(maps.Keys(found))
	switch {
	case len(all) == 0 && (t.format != lmEval || t.columns[toolKey+fieldError] != ""):
		return []string{metricKey}, nil // Every case is missing.
	case len(all) == 0:
		return nil, fmt.Errorf("%s has no metric that is a number for each case", t.path)
	case metric == "" && t.format == promptfoo:
		return []string{metricKey + fieldScore}, nil
	case metric == "" && (len(all) == 1 || (t.format == lmEval && mostInRow == 1)):
		return all, nil
	case metric == "":
		return nil, fmt.Errorf("%s has several metrics. Choose one:%s", t.path, listChoices("--metric ", t.namesOf(all)))
	}
	for _, name := range alternatives(metric) {
		// A part of a scorer's value may be named alone, if no other scorer has one of that name.
		parts := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return !strings.HasSuffix(key, "."+name) })
		if found[metricKey+name] {
			keys = append(keys, metricKey+name)
		} else if len(parts) == 1 {
			keys = append(keys, parts[0])
		}
	}
	if keys == nil {
		return nil, fmt.Errorf("%s has no metric %q. Choose one:%s", t.path, metric, listChoices("--metric ", t.namesOf(all)))
	}
	return keys, nil
}

// field returns the key of a field that --where or --slice names.
func (t *table) field(flag, name string) (string, error) {
	if t.columns[toolKey+name] != "" {
		return toolKey + name, nil
	}
	if key := t.first(fieldPaths(name)...); key != "" {
		return key, nil
	}
	names := slices.Clone(t.names)
	for key, name := range t.columns {
		if strings.HasPrefix(key, toolKey) && !strings.HasPrefix(key, metricKey) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return "", fmt.Errorf("%s %s: %s has no such field; it has %.60q", flag, name, t.path, slices.Compact(names))
}

// filter keeps the rows that --where asks for.
func (t *table) filter(where map[string][]string) error {
	all := len(t.rows)
	for _, name := range slices.Sorted(maps.Keys(where)) {
		key, err := t.field("--where", name)
		if err = cmp.Or(err, t.use(key, name)); err != nil {
			return err
		}
		values := t.values(key)
		for _, value := range where[name] {
			if !slices.Contains(values, value) {
				return fmt.Errorf("%s has no row whose %s is %q. Choose from:%s", t.path, name, value, listChoices("--where "+name+"=", values))
			}
		}
		t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return !slices.Contains(where[name], r.cells[key]) })
	}
	if len(t.rows) < all {
		t.notes = append(t.notes, fmt.Sprintf("--where kept %d of the %d rows of %s.", len(t.rows), all, t.path))
	}
	return nil
}

// split returns a table for each arm of a promptfoo file, in their order, and any other table whole.
func (t *table) split() (arms []*table) {
	if t.format != promptfoo {
		return []*table{t}
	}
	rows := map[string][]row{}
	for _, r := range t.rows {
		rows[r.cells[toolKey+promptNumber]] = append(rows[r.cells[toolKey+promptNumber]], r)
	}
	byNumber := func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
	for _, number := range slices.SortedFunc(maps.Keys(rows), byNumber) {
		arm := *t
		arm.rows = rows[number]
		arms = append(arms, &arm)
	}
	return arms
}

// choosePrompts is the error for a promptfoo file with more arms than are wanted.
func choosePrompts(arms []*table, howMany string) error {
	var list strings.Builder
	for _, arm := range arms[:min(len(arms), 20)] {
		cells := arm.rows[0].cells
		fmt.Fprintf(&list, "\n  --where prompt=%s   %.80q", cells[toolKey+promptNumber], cells[toolKey+promptLabel])
	}
	return fmt.Errorf("%s has the results of %d prompts. Choose %s:%s", arms[0].path, len(arms), howMany, list.String())
}
