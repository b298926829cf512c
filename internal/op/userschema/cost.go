package userschema

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The library's compiler cannot be stopped, so its work is estimated beforehand, from above. It is quadratic in
// several measures of a schema. BenchmarkCostlySchemas has a schema for each, and shows the time that a unit takes.

// census is those measures. It takes every object and boolean for a subschema, since a $ref can point anywhere.
type census struct {
	*document
	*meter
	// oldDraft is set if any part may be of a draft before 2019-09, and draft4 if of that one.
	oldDraft, draft4 bool
	// strays are the references to places that the library may not know for subschemas, and targets their last steps.
	strays, targets map[string]bool
	// aliases counts the indexes like 01 in pointers. The library compiles the target of each anew.
	refs, aliases int
	ids, idBytes  int

	subschemas, pointerBytes int
	// linear is the work that is done for each value, and comparing that of uniqueItems in the metaschema.
	linear, comparing int
}

func compileCost(d *document, m *meter) int {
	c := census{document: d, meter: m, strays: map[string]bool{}, targets: map[string]bool{}}
	c.eachString(0, c.dialect)
	c.eachString(0, c.identifier)
	c.walk(0, position{passes: 1})
	copies := 1 + c.aliases
	// Floats cannot overflow.
	subschemas, pointerBytes := float64(copies*c.subschemas), float64(copies)*float64(c.pointerBytes)
	cost := float64(copies)*float64(c.linear+c.comparing) +
		// Each subschema is looked for in a list of all, by its pointer.
		subschemas*(subschemas*0.7+pointerBytes/200) +
		// Each is given its resource, from a list of all.
		subschemas*float64(copies*c.ids)*float64(4+c.idBytes/100) +
		// A stray reference copies the tables of the known subschemas. Under another $id, the same text is another reference.
		float64(min(len(c.strays)*(c.ids+1), c.refs))*(subschemas*25+pointerBytes/16+float64(c.ids)*100) +
		// Each reference and $id is resolved against a base that may be as long as all the $ids.
		float64(copies*(c.refs+c.ids))*float64(c.idBytes)*4
	const fixedCost = 10_000
	return fixedCost + int(min(cost, 2*compileWork))
}

// eachString visits the members whose values are strings, at any depth.
func (c *census) eachString(n node, visit func(name, value string)) {
	isObject := c.typeOf(n) == objectType
	for child := n + 1; child < c.after(n); child = c.after(child) {
		if c.spend(lookupCost); isObject {
			child++
		}
		if isObject && c.typeOf(child) == stringType {
			visit(string(c.str(child-1)), string(c.str(child)))
		}
		c.eachString(child, visit)
	}
}

func (c *census) dialect(name, value string) {
	if name == "$schema" {
		c.oldDraft = c.oldDraft || strings.Contains(value, "draft-0")
		c.draft4 = c.draft4 || strings.Contains(value, "draft-04")
	}
}

func (c *census) identifier(name, value string) {
	switch {
	case name == "$id", name == "id" && c.draft4:
		c.ids, c.idBytes = c.ids+1, c.idBytes+len(value)
	case name == "$ref", name == "$dynamicRef", name == "$recursiveRef":
		c.reference(value)
	}
}

var unescapeStep = strings.NewReplacer("~1", "/", "~0", "~")

func (c *census) reference(ref string) {
	c.spend(200 + 20*len(ref))
	c.refs++
	_, fragment, _ := strings.Cut(ref, "#")
	pointer, _ := url.PathUnescape(fragment) // The library refuses one that is malformed.
	steps := strings.Split(pointer, "/")
	if len(steps) == 1 || len(steps) == 3 && (steps[1] == "definitions" || steps[1] == "$defs" && !c.oldDraft) {
		return
	}
	c.strays[ref] = true
	last := steps[len(steps)-1]
	for i, step := range steps {
		index, err := strconv.Atoi(step)
		if err != nil || strconv.Itoa(index) == step {
			continue
		}
		if i == len(steps)-1 {
			last = strconv.Itoa(index)
		}
		c.aliases++
	}
	c.targets[unescapeStep.Replace(last)] = true
}

// position is where a value stands in a schema.
type position struct {
	name, parent        string
	depth, pointerBytes int
	// passes is how many times the value may be checked against the metaschema: once, and once for each target that holds it.
	passes int
}

// walk returns the work of comparing the value with another.
func (c *census) walk(n node, at position) (weight int) {
	c.spend(4 * lookupCost)
	if c.targets[at.name] {
		at.passes++
	}
	t := c.typeOf(n)
	const subschemaCost, valueCost = 7000, 500
	// The metaschema's validator builds a pointer step by step for each, and looks through every scope above.
	cost := valueCost + at.depth*(200+at.pointerBytes/10) + 4*at.pointerBytes
	switch weight = 10; t {
	case objectType, booleanType:
		cost += subschemaCost
		c.subschemas, c.pointerBytes = c.subschemas+1, c.pointerBytes+at.pointerBytes
	case numberType:
		var number decimal
		number.read(c.raw(n))
		digits := len(number.digits) + max(number.exponent, -number.exponent)
		weight = 200 + 4*digits
		cost += 40 * digits
	case stringType:
		cost += 10 * len(c.str(n))
	}
	c.linear += cost * at.passes

	containers := 0
	for child, i := n+1, 0; child < c.after(n); child, i = c.after(child), i+1 {
		name := strconv.Itoa(i)
		if t == objectType {
			name, child = string(c.str(child)), child+1
		}
		weight += c.walk(child, position{name, at.name, at.depth + 1, at.pointerBytes + 1 + len(name), at.passes})
		if c.after(child) > child+1 {
			containers++
		}
	}
	// The library's hash is the same for many arrays and objects, so each may be compared with each. So is a short array's every item.
	if t == arrayType && (at.name == "enum" || at.name == "required" || at.name == "type" || slices.Contains(listsByName, at.parent)) {
		c.comparing += (10 + containers/2) * weight * at.passes
	}
	return weight
}

// listsByName are the keywords that map names to arrays whose items must differ.
var listsByName = []string{"dependencies", "dependentRequired"}
