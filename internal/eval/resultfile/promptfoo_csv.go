package resultfile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// promptfoo's CSV has the variables, and then for each prompt a column named "[provider] label", or by the prompt's JSON.
// Either Status and Score columns follow it, or its cells begin such as "[PASS] (0.75, tone: 0.50)".
var (
	promptHeading = regexp.MustCompile(`^(?:\[(.+?)\] |\{\s*")`)
	gradedCell    = regexp.MustCompile(`(?s)^\[(PASS|FAIL|ERROR)\](?: \((-?\d+\.\d+)(?:, ([^)\n]*))?\))?(.*)$`)
)

func isPromptHeading(name string) bool {
	return promptHeading.MatchString(name) && !gradedCell.MatchString(name)
}

func ratePromptfoo(names []string) (rating int) {
	for _, name := range names {
		if isPromptHeading(name) || fold(name) == "namedscores" {
			rating += len(names)
		}
	}
	return rating
}

// promptColumn is where an arm is in each record.
type promptColumn struct {
	index           int
	label, provider string
	separate        bool
}

// promptfooColumns returns nil if the sheet is not promptfoo's.
func promptfooColumns(s sheet) (arms []promptColumn) {
	reader := s.reader()
	header, _ := reader.Read()
	header = trimCells(header)
	graded := map[int]bool{}
	for range titleLines {
		cells, _ := reader.Read()
		for i, cell := range cells {
			graded[i] = graded[i] || gradedCell.MatchString(cell)
		}
	}
	for i, name := range header {
		arm := promptColumn{index: i, label: name}
		arm.separate = i+3 < len(header) && fold(strings.Join(header[i+1:i+4], ",")) == "status,score,namedscores"
		if !arm.separate && (!graded[i] || !isPromptHeading(name)) {
			continue
		}
		if prompt := jsontext.Value(name); prompt.IsValid() && prompt.Kind() == '{' {
			arm.label, arm.provider = armLabel(prompt, find(prompt, "provider")), providerName(find(prompt, "provider"))
		} else if match := promptHeading.FindStringSubmatch(name); match != nil {
			arm.provider = match[1]
		}
		arms = append(arms, arm)
	}
	return arms
}

func (t *table) readPromptfooSheet(s sheet, arms []promptColumn) error {
	t.format = promptfoo
	var keys []string
	tests := 0
	err := t.eachRecord(s, func(line int, header, cells []string) error {
		if keys == nil {
			keys = t.readHeader(s.above+1, header[:arms[0].index])
		}
		vars, about := map[string]string{}, ""
		for i, name := range header[:len(keys)] {
			if name == "Description" {
				about = cells[i]
			} else if name != "" {
				vars[name] = cells[i]
			}
		}
		id := cmp.Or(testID(vars), about, fmt.Sprint("test ", tests))
		tests++
		for i, arm := range arms {
			r := t.rowOf(line, keys, cells)
			t.set(r, fieldID, id)
			t.set(r, description, about)
			t.set(r, fieldInput, clip(id))
			t.set(r, "provider", arm.provider)
			t.set(r, promptLabel, arm.label)
			t.set(r, promptNumber, strconv.Itoa(i+1))
			if err := cmp.Or(t.grade(r, arm, cells[arm.index:]), t.add(r)); err != nil {
				return err
			}
		}
		return nil
	})
	t.separateTests()
	return err
}

// grade reads an arm's result from the cells that begin with its own.
func (t *table) grade(r row, arm promptColumn, cells []string) error {
	var status, score, output string
	switch match := gradedCell.FindStringSubmatch(cells[0]); {
	case arm.separate:
		output, status, score = cells[0], strings.ToUpper(cells[1]), cells[2]
		if named := jsontext.Value(cells[3]); named.IsValid() {
			for name, value := range members(named) {
				t.setMetric(r, name, cellOf(value))
			}
		}
	case match != nil:
		status, score, output = match[1], match[2], strings.TrimSpace(match[4])
		for named := range strings.SplitSeq(match[3], ", ") {
			name, value, _ := strings.Cut(named, ": ")
			t.setMetric(r, name, value)
		}
		// Before there was an ERROR, a provider's error was a FAIL that no grader gave a reason for.
		if status == "FAIL" && strings.HasPrefix(match[4], "\n\n") && !strings.Contains(output, "Reason:") {
			status = "ERROR"
		}
	case cells[0] != "":
		return fmt.Errorf("%s: %.80q does not begin with [PASS], [FAIL] or [ERROR]", r.at, cells[0])
	}
	if !slices.Contains([]string{"PASS", "FAIL", "ERROR", ""}, status) {
		return fmt.Errorf("%s: the status %.80q is not PASS, FAIL or ERROR", r.at, status)
	}
	t.set(r, fieldOutput, clip(output))
	if status == "ERROR" {
		t.set(r, fieldError, clip("error: "+output))
	} else if status != "" {
		success := strconv.FormatBool(status == "PASS")
		t.setMetric(r, "success", success)
		t.setMetric(r, fieldScore, cmp.Or(score, success))
	}
	return nil
}
