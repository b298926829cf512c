package userschema

import "github.com/santhosh-tekuri/jsonschema/v6/kind"

// combinations applies the keywords that apply other rules to the same value.
func (e *evaluator) combinations(r *rule, n node, marks evaluated) bool {
	ok := true
	for _, ref := range r.dynamicRefs {
		target := ref.target
		if e.spend(lookupCost + len(ref.anchor)/16); ref.anchor != "" && e.scope.anchors[ref.anchor] != nil {
			target = e.scope.anchors[ref.anchor]
		}
		if !e.goOn(&ok, e.apply(target, n, ref.keyword, marks)) {
			return false
		}
	}
	if r.not != nil && e.quietly(r.not, n, marks) && !e.goOn(&ok, e.reporting && e.fail(n, &kind.Not{})) {
		return false
	}
	for _, part := range r.allOf {
		if !e.goOn(&ok, e.apply(part, n, "", marks)) {
			return false
		}
	}
	if r.anyOf != nil && !e.goOn(&ok, e.anyOf(r.anyOf, n, marks)) {
		return false
	}
	if r.oneOf != nil && !e.goOn(&ok, e.oneOf(r.oneOf, n, marks)) {
		return false
	}
	if r.when == nil {
		return ok
	}
	branch := r.otherwise
	if e.quietly(r.when, n, marks) {
		branch = r.then
	}
	return (branch == nil || e.apply(branch, n, "", marks)) && ok
}

func (e *evaluator) anyOf(branches []*rule, n node, marks evaluated) bool {
	u := union{value: n, t: e.typeOf(n)}
	matched := false
	for _, branch := range branches {
		if e.mayFit(&branch.guard, &u) && e.quietly(branch, n, marks) {
			if matched = true; marks == nil {
				break
			}
		}
	}
	return matched || e.noneFits(branches, n)
}

func (e *evaluator) oneOf(branches []*rule, n node, marks evaluated) bool {
	u := union{value: n, t: e.typeOf(n)}
	matched := -1
	for i, branch := range branches {
		if e.mayFit(&branch.guard, &u) && e.quietly(branch, n, marks) {
			if matched >= 0 {
				return e.reporting && e.fail(n, &kind.OneOf{Subschemas: []int{matched, i}})
			}
			matched = i
		}
	}
	return matched >= 0 || e.noneFits(branches, n)
}

// noneFits reports what is wrong in each branch, and returns false.
func (e *evaluator) noneFits(branches []*rule, n node) bool {
	for i := 0; i < len(branches) && e.reporting; i++ {
		e.report.failed = true
		e.fits(branches[i], n)
	}
	return false
}

// union is a value being tried on branches, with the tag that was last looked up in it.
type union struct {
	value    node
	t        types
	tag      string
	tagValue node
}

func (e *evaluator) mayFit(g *guard, u *union) bool {
	e.spend(1)
	if g.types&u.t == 0 || g.tag == "" || u.t != objectType {
		return g.types&u.t != 0
	}
	if e.spend(2 + (len(g.tag)+len(g.tagValue))/64); u.tag != g.tag {
		u.tag, u.tagValue = g.tag, e.member(u.value, g.tag, e.meter)
	}
	return u.tagValue == 0 || e.typeOf(u.tagValue) == stringType && string(e.str(u.tagValue)) == g.tagValue
}
