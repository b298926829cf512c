package resultfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// promptfoo runs each prompt with each provider. Such a pair is an arm, and has a number from 1.
const (
	promptNumber = "prompt"
	promptLabel  = "label"
	description  = "description"
)

// The values of failureReason.
const (
	failedAssertion = 1
	failedWithError = 2
)

// promptfooResults reads the results of promptfoo's JSON or JSON Lines.
type promptfooResults struct {
	*table
	// order has the arms as the file's head lists them, for results that have no index.
	order []string
}

func (t *table) readPromptfoo(summary object) error {
	p := &promptfooResults{table: t}
	prompts := summary["prompts"]
	if prompts == nil {
		prompts = find(summary["table"], "head", "prompts")
	}
	for _, prompt := range members(prompts) {
		p.order = append(p.order, armLabel(prompt, find(prompt, "provider")))
	}
	for _, result := range members(summary["results"]) {
		if err := p.add(result); err != nil {
			return err
		}
	}
	return p.number()
}

func providerName(provider jsontext.Value) string {
	return cmp.Or(cellOf(find(provider, "label")), cellOf(find(provider, "id")), cellOf(provider))
}

func armLabel(prompt, provider jsontext.Value) string {
	label := cmp.Or(cellOf(find(prompt, "label")), cellOf(find(prompt, "display")), cellOf(find(prompt, "raw")), cellOf(prompt))
	if name := providerName(provider); name != "" {
		return "[" + name + "] " + label
	}
	return label
}

func (p *promptfooResults) add(v jsontext.Value) error {
	p.format = promptfoo
	result, vars := objectOf(v), map[string]string{}
	given := find(result["testCase"], "vars")
	if given == nil {
		given = result["vars"]
	}
	for name, value := range members(given) {
		if isNested(value) {
			value = value.Clone()
			_ = value.Canonicalize() // It stays as it is if that fails.
		}
		vars[name] = cellOf(value)
	}
	about := cmp.Or(cellOf(find(result["testCase"], description)), cellOf(result[description]))
	id := cmp.Or(testID(vars), about, "test "+cmp.Or(cellOf(result["testIdx"]), "0"))
	r, response := p.rowOfObject(place{path: p.path, id: id}, v), objectOf(result["response"])
	p.set(r, fieldID, id)
	p.set(r, description, about)
	p.set(r, fieldInput, clip(id))
	p.set(r, fieldOutput, clip(cellOf(response["output"])))
	p.set(r, "provider", providerName(result["provider"]))
	p.set(r, promptLabel, armLabel(result["prompt"], result["provider"]))
	if index, known := numberOf(result["promptIdx"]); known {
		p.set(r, promptNumber, strconv.Itoa(int(index)+1))
	}
	// A failed assertion sets error too. Before there was a failureReason, only an answer that was graded had a gradingResult.
	message := cmp.Or(cellOf(result["error"]), cellOf(response["error"]))
	reason, hasReason := numberOf(result["failureReason"])
	ungraded := result["gradingResult"].Kind() != '{' && cellOf(response["output"]) == ""
	if reason == failedWithError || (reason != failedAssertion && cellOf(response["error"]) != "") || (!hasReason && message != "" && ungraded) {
		p.set(r, fieldError, clip("error: "+message))
	}
	p.set(r, fieldCached, cellOf(response["cached"]))
	p.set(r, fieldCost, cmp.Or(cellOf(result["cost"]), cellOf(response["cost"])))
	p.set(r, fieldLatency, cellOf(result["latencyMs"]))
	p.set(r, fieldTokens, cellOf(find(response["tokenUsage"], "total")))
	for name, value := range members(result["namedScores"]) {
		p.setMetric(r, name, cellOf(value))
	}
	p.setMetric(r, "success", cellOf(result["success"]))
	p.setMetric(r, fieldScore, cmp.Or(cellOf(result["score"]), cellOf(result["success"])))
	return p.table.add(r)
}

// testID identifies a test by its variables, since its index changes when another is added.
func testID(vars map[string]string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		// promptfoo adds these itself, with other values in each run.
		added := strings.HasPrefix(name, "__") || name == "_conversation" || name == "sessionId"
		if value := strings.TrimSpace(vars[name]); value != "" && !added {
			parts = append(parts, name+"="+value)
		}
	}
	return strings.Join(parts, ", ")
}

// number gives each result without an index that of its arm. Results are in the order that they finished, which tells nothing.
func (p *promptfooResults) number() error {
	single := len(p.values(toolKey+promptLabel)) == 1 && len(p.order) <= 1
	for _, r := range p.rows {
		if r.cells[toolKey+promptNumber] != "" {
			continue
		}
		label := r.cells[toolKey+promptLabel]
		index := slices.Index(p.order, label)
		if _, prompt, found := strings.Cut(label, "] "); index < 0 && found { // An early release's head names no provider.
			index = slices.Index(p.order, prompt)
		}
		if single {
			index = 0
		} else if index < 0 || slices.Contains(p.order[index+1:], p.order[index]) {
			return fmt.Errorf("%s does not say which of its prompts %.80q is: give each prompt and provider a label of its own", p.path, label)
		}
		p.set(r, promptNumber, strconv.Itoa(index+1))
	}
	p.separateTests()
	return nil
}

// separateTests tells apart tests that have the same variables by their descriptions. What is still the same is a repeat.
func (t *table) separateTests() {
	first, shared := map[string]string{}, map[string]bool{}
	for _, r := range t.rows {
		id, about := r.cells[toolKey+fieldID], r.cells[toolKey+description]
		if other, seen := first[id]; seen && other != about {
			shared[id] = true
		}
		first[id] = about
	}
	for _, r := range t.rows {
		if id := r.cells[toolKey+fieldID]; shared[id] {
			t.set(r, fieldID, r.cells[toolKey+description]+": "+id)
		}
	}
}
