package resultfile

import (
	"fmt"
	"strings"
)

// readSWEBench reads the harness's report. An empty patch is a failure, and an error of the harness is no score.
func (t *table) readSWEBench(report object) error {
	t.format = sweBench
	lists := map[string]map[string]bool{}
	for _, name := range []string{"submitted_ids", "resolved_ids", "unresolved_ids", "empty_patch_ids", "error_ids", "incomplete_ids"} {
		if report[name] != nil && report[name].Kind() != '[' {
			return fmt.Errorf("%s: %s is not a list", t.path, name)
		}
		lists[name] = map[string]bool{}
		for _, id := range members(report[name]) {
			lists[name][cellOf(id)] = true
		}
	}
	// With --instance_ids the harness runs only some of the predictions, and still lists them all as submitted.
	total, known := numberOf(report["total_instances"])
	someNotRun := known && report["unresolved_ids"] != nil && len(lists["submitted_ids"])+len(lists["incomplete_ids"]) > int(total)
	for _, v := range members(report["submitted_ids"]) {
		id := cellOf(v)
		r := row{place{path: t.path, id: id}, map[string]string{}}
		switch {
		case lists["error_ids"][id]:
			t.set(r, fieldError, "the harness could not evaluate it")
		case lists["resolved_ids"][id]:
			t.setMetric(r, "resolved", "1")
		case lists["empty_patch_ids"][id]:
			t.setMetric(r, "resolved", "0")
			t.set(r, fieldOutput, "(an empty patch)")
		case someNotRun && !lists["unresolved_ids"][id]:
			continue
		default:
			t.setMetric(r, "resolved", "0")
		}
		t.set(r, fieldID, id)
		t.set(r, "repo", id[:max(strings.LastIndex(id, "-"), 0)])
		if err := t.add(r); err != nil {
			return err
		}
	}
	return nil
}
