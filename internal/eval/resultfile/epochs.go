package resultfile

import (
	"fmt"
	"regexp"
	"slices"
)

const epochAdvice = "Repeats of one task are not independent cases. If these are epochs, number them in a column \"epoch\" " +
	"or name theirs with --column epoch=NAME, and they are averaged"

// armColumns tell that rows with one id are not epochs, but come from different runs or ways of scoring.
var armColumns = []string{
	"filter", "model", "provider", "arm", "variant", "system", "agent", "version", "prompt_id", "prompt_version",
	"metric", "scorer", "task", "dataset", "benchmark", "split", "subset", "folder",
}

// refuseMixedRuns checks that the rows of each id are its epochs.
func (t *table) refuseMixedRuns(ids []string, epochKey string, epochNamed bool) error {
	var keys []string
	switch t.format {
	case lmEval:
		keys = []string{toolKey + "folder", toolKey + "run", toolKey + "filter"}
	case "":
		keys = slices.DeleteFunc(t.present(armColumns), func(key string) bool { return epochNamed && key == epochKey })
	}
	firsts, epochs := make(map[string]row, len(ids)), map[[2]string]place{}
	var repeated error
	for i, r := range t.rows {
		first, seen := firsts[ids[i]]
		if !seen {
			firsts[ids[i]] = r
		}
		for _, key := range keys {
			if seen && r.cells[key] != first.cells[key] {
				return fmt.Errorf("%s has a case's results for each %s. Choose one:%s", t.path, t.columns[key], listChoices("--where "+t.columns[key]+"=", t.values(key)))
			}
		}
		if epochKey == "" && t.format != lmEval && t.format != sweBench {
			continue
		}
		epoch := [2]string{ids[i], r.cells[epochKey]}
		if other, taken := epochs[epoch]; taken && repeated == nil {
			repeated = fmt.Errorf("%s repeats case %.80q of %s, and not as another epoch", r.at, ids[i], other)
		}
		epochs[epoch] = r.at
	}
	return repeated
}

// refuseRowIDs catches a file whose epochs have ids of their own, and so would count as cases.
func (t *table) refuseRowIDs(ids []string, idKey, epochKey string) error {
	if epochKey != "epoch" && epochKey != "repeat" && epochKey != "repetition" {
		return nil // A trial or a seed may well be one case's own.
	}
	if epochs := len(t.values(epochKey)); epochs > 1 && epochs < len(ids) && countDistinct(ids) == len(ids) {
		return fmt.Errorf("%s has %d epochs, but no %q repeats, so each epoch would count as a case of its own. "+
			"Name the column that identifies the task with --column id=NAME", t.path, epochs, t.columns[idKey])
	}
	return nil
}

func countDistinct(texts []string) int {
	seen := make(map[string]struct{}, len(texts))
	for _, text := range texts {
		seen[text] = struct{}{}
	}
	return len(seen)
}

var epochSuffix = regexp.MustCompile(`(?i)^(.+?)[-_#:/. ]+(?:epoch|repeat|rep|trial|run|seed|attempt)[-_#: =]?\d+$`)

// taskIDs returns the tasks of ids such as "task-7_epoch_2". It is nil unless all are so, and several tasks have several.
func taskIDs(ids []string) (tasks []string) {
	for _, id := range ids {
		match := epochSuffix.FindStringSubmatch(id)
		if match == nil {
			return nil
		}
		tasks = append(tasks, match[1])
	}
	if n := countDistinct(tasks); n == 1 || n == countDistinct(ids) {
		return nil
	}
	return tasks
}
