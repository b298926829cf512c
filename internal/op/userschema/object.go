package userschema

import "github.com/santhosh-tekuri/jsonschema/v6/kind"

func (e *evaluator) object(r *rule, n node, marks evaluated) bool {
	ok := true
	if r.MinProperties != nil || r.MaxProperties != nil {
		count := e.children(n, e.meter) / 2
		if r.MinProperties != nil && count < *r.MinProperties {
			ok = e.reporting && e.fail(n, &kind.MinProperties{Got: count, Want: *r.MinProperties})
		}
		if r.MaxProperties != nil && count > *r.MaxProperties {
			ok = e.reporting && e.fail(n, &kind.MaxProperties{Got: count, Want: *r.MaxProperties})
		}
	}
	return e.goOn(&ok, r.required == 0 || e.hasRequired(r, n)) &&
		e.goOn(&ok, e.dependencies(r.dependencies, n, marks)) &&
		e.goOn(&ok, e.members(r, n, marks)) &&
		e.goOn(&ok, r.names == nil || e.propertyNames(r.names, n)) &&
		e.dependencies(r.dependents, n, marks) && ok
}

func (e *evaluator) property(r *rule, name node) *property {
	text := e.str(name)
	e.spend(lookupCost + len(text)/16)
	return r.properties[string(text)]
}

func (e *evaluator) hasRequired(r *rule, n node) bool {
	found := 0
	for name := n + 1; name < e.end(n) && found < r.required; name = e.after(name + 1) {
		if p := e.property(r, name); p != nil && p.required {
			found++
		}
	}
	if found < r.required && e.reporting {
		e.report.failed = true
		e.fail(n, &kind.Required{Missing: e.missing(n, r.Required, maxErrors)})
	}
	return found == r.required
}

// missing returns at most limit of the names that an object lacks.
func (e *evaluator) missing(n node, names []string, limit int) (missing []string) {
	for i := 0; i < len(names) && len(missing) < limit; i++ {
		if e.spend(1); e.member(n, names[i], e.meter) == 0 {
			e.spend(2 * lookupCost)
			missing = append(missing, names[i])
		}
	}
	return missing
}

func (e *evaluator) dependencies(all []dependency, n node, marks evaluated) bool {
	ok := true
	for i := 0; i < len(all) && (ok || e.reporting); i++ {
		d := all[i]
		switch e.spend(1); {
		case e.member(n, d.name, e.meter) == 0:
		case d.rule != nil:
			ok = e.apply(d.rule, n, "", marks) && ok
		case e.missing(n, d.required, 1) != nil:
			ok = e.reporting && e.fail(n, &kind.DependentRequired{Prop: d.name, Missing: e.missing(n, d.required, maxListed)})
		}
	}
	return ok
}

func (e *evaluator) members(r *rule, n node, marks evaluated) bool {
	if e.reporting {
		return e.membersOfType(anyType, r, n, marks)
	}
	// A wrong branch of a union is mostly told by a scalar, so those come first.
	const containers = arrayType | objectType
	return e.membersOfType(anyType&^containers, r, n, marks) && e.membersOfType(containers, r, n, marks)
}

func (e *evaluator) membersOfType(wanted types, r *rule, n node, marks evaluated) bool {
	ok := true
	var unwanted []string
	for name, i := n+1, 0; name < e.end(n) && (ok || e.reporting); name, i = e.after(name+1), i+1 {
		if e.spend(1); e.typeOf(name+1)&wanted == 0 {
			continue
		}
		known := false
		if p := e.property(r, name); p != nil && p.rule != nil {
			known, ok = true, e.fits(p.rule, name+1) && ok
		}
		for _, p := range r.patternProperties {
			if e.matches(p.pattern, name) {
				known, ok = true, e.fits(p.rule, name+1) && ok
			}
		}
		switch {
		case known:
		case r.otherProperties != nil:
			ok = e.fits(r.otherProperties, name+1) && ok
		case r.AdditionalProperties == false:
			if ok = false; e.reporting && len(unwanted) < maxListed {
				unwanted = append(unwanted, excerpt(e.str(name)))
			}
		}
		if known || r.AdditionalProperties != nil {
			marks.mark(i)
		}
	}
	if unwanted != nil {
		e.fail(n, &kind.AdditionalProperties{Properties: unwanted})
	}
	return ok
}

func (e *evaluator) propertyNames(r *rule, n node) bool {
	ok := true
	for name := n + 1; name < e.end(n) && (ok || e.reporting); name = e.after(name + 1) {
		ok = e.fits(r, name) && ok
	}
	return ok
}
