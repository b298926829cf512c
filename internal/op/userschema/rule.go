package userschema

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tenure/tenure/internal/op/userschema/pattern"
)

// rule is a subschema as the evaluator wants it, with the drafts' differences taken out.
// Keywords that need no preparing are read from the library's form.
type rule struct {
	*jsonschema.Schema
	// shared is set if more than one keyword leads here, so that the rule can meet one value many times.
	shared bool

	types                types
	constant, enum       *valueSet
	minimum, maximum     *decimal
	above, below, factor *decimal
	pattern              *pattern.Pattern

	ref, not, when, then, otherwise *rule
	allOf, anyOf, oneOf             []*rule
	dynamicRefs                     []dynamicRef
	// resource holds the dynamic anchors that come into scope here.
	resource *resource

	properties                              map[string]*property
	required                                int
	patternProperties                       []patternProperty
	otherProperties, names                  *rule
	dependencies, dependents                []dependency
	prefixItems                             []*rule
	otherItems, contains                    *rule
	unevaluatedProperties, unevaluatedItems *rule

	// Whether the rule has keywords about each of these.
	aboutObjects, aboutArrays, aboutNumbers, combines bool
	guard                                             guard
}

type property struct {
	rule     *rule
	required bool
}

type patternProperty struct {
	pattern *pattern.Pattern
	rule    *rule
}

// dependency is what an object must have, or fit, if it has the property name.
type dependency struct {
	name     string
	required []string
	rule     *rule
}

// dynamicRef leads to the outermost anchor of its name that is in scope, and otherwise to target.
type dynamicRef struct {
	keyword, anchor string
	target          *rule
}

// recursiveAnchor stands for $recursiveAnchor, which is a dynamic anchor without a name.
const recursiveAnchor = "#"

type resource struct{ anchors map[string]*rule }

// guard is a quick test that rules out most branches of a union. A value that fails it cannot fit.
type guard struct {
	types types
	// If tag is not empty and an object has that property, it must be the string tagValue.
	tag, tagValue string
}

// translator makes rules of the library's compiled schemas.
type translator struct {
	*meter
	compiler *jsonschema.Compiler
	rules    map[*jsonschema.Schema]*rule
	// queue is all the rules so far. Filling them in order needs no recursion.
	queue   []*rule
	dynamic bool
}

func translate(compiler *jsonschema.Compiler, root *jsonschema.Schema, m *meter) (rules []*rule, err error) {
	t := translator{meter: m, compiler: compiler, rules: map[*jsonschema.Schema]*rule{}}
	t.rule(root)
	resources := map[string]*resource{}
	for filled, placed := 0, 0; filled < len(t.queue); {
		t.fill(t.queue[filled])
		for filled++; t.dynamic && placed < filled; placed++ {
			if err := t.placeInResource(t.queue[placed], resources); err != nil {
				return nil, err
			}
		}
	}
	for _, r := range t.queue {
		t.setGuard(r)
	}
	return t.queue, nil
}

func (t *translator) rule(s *jsonschema.Schema) *rule {
	if s == nil {
		return nil
	}
	r, met := t.rules[s]
	if !met {
		r = &rule{Schema: s}
		t.rules[s], t.queue = r, append(t.queue, r)
	}
	r.shared = met
	return r
}

func (t *translator) each(schemas []*jsonschema.Schema) (rules []*rule) {
	for _, s := range schemas {
		rules = append(rules, t.rule(s))
	}
	return rules
}

// optional translates a field of the library's that may hold a schema.
func (t *translator) optional(field any) *rule {
	s, _ := field.(*jsonschema.Schema)
	return t.rule(s)
}

func (t *translator) fill(r *rule) {
	t.fillScalars(r)
	if r.ref = t.rule(r.Ref); r.ref != nil && r.DraftVersion < 2019 {
		return // These drafts ignore what stands beside a $ref.
	}
	t.fillObject(r)

	r.prefixItems, r.otherItems, r.contains = t.each(r.PrefixItems), t.rule(r.Items2020), t.rule(r.Contains)
	if tuple, ok := r.Items.([]*jsonschema.Schema); ok {
		r.prefixItems, r.otherItems = t.each(tuple), t.optional(r.AdditionalItems)
	} else if r.Items != nil {
		r.otherItems = t.optional(r.Items)
	}
	r.aboutArrays = r.prefixItems != nil || r.otherItems != nil || r.contains != nil || r.AdditionalItems != nil ||
		r.MinItems != nil || r.MaxItems != nil || r.UniqueItems

	r.not, r.when, r.then, r.otherwise = t.rule(r.Not), t.rule(r.If), t.rule(r.Then), t.rule(r.Else)
	r.allOf, r.anyOf, r.oneOf = t.each(r.AllOf), t.each(r.AnyOf), t.each(r.OneOf)
	r.unevaluatedProperties, r.unevaluatedItems = t.rule(r.UnevaluatedProperties), t.rule(r.UnevaluatedItems)
	if target := r.RecursiveRef; target != nil {
		t.addDynamicRef(r, dynamicRef{"$recursiveRef", recursiveAnchor, t.rule(target)}, target.RecursiveAnchor)
	}
	if ref := r.DynamicRef; ref != nil {
		t.addDynamicRef(r, dynamicRef{"$dynamicRef", ref.Anchor, t.rule(ref.Ref)}, ref.Anchor != "" && ref.Anchor == ref.Ref.DynamicAnchor)
	}
	r.combines = r.not != nil || r.when != nil || len(r.allOf)+len(r.anyOf)+len(r.oneOf)+len(r.dynamicRefs) > 0
}

func (t *translator) addDynamicRef(r *rule, ref dynamicRef, targetIsAnchor bool) {
	if !targetIsAnchor {
		ref.anchor = ""
	}
	r.dynamicRefs, t.dynamic = append(r.dynamicRefs, ref), t.dynamic || targetIsAnchor
}

func (t *translator) fillScalars(r *rule) {
	if r.types = anyType; r.Types != nil {
		names := r.Types.ToStrings()
		for one, name := range typeNames {
			if !slices.Contains(names, name) {
				r.types &^= one
			}
		}
	}
	if r.Const != nil {
		r.constant = newValueSet([]any{*r.Const}, t.meter)
	}
	if r.Enum != nil {
		r.enum = newValueSet(r.Enum.Values, t.meter)
	}
	r.minimum, r.maximum = decimalOf(r.Minimum), decimalOf(r.Maximum)
	r.above, r.below, r.factor = decimalOf(r.ExclusiveMinimum), decimalOf(r.ExclusiveMaximum), decimalOf(r.MultipleOf)
	r.aboutNumbers = r.minimum != nil || r.maximum != nil || r.above != nil || r.below != nil || r.factor != nil
	if r.Pattern != nil {
		r.pattern = r.Pattern.(libraryPattern).Pattern
	}
}

func (t *translator) fillObject(r *rule) {
	if len(r.Properties)+len(r.Required) > 0 {
		r.properties = map[string]*property{}
	}
	for name, s := range r.Properties {
		r.properties[name] = &property{rule: t.rule(s)}
	}
	for _, name := range r.Required {
		if r.properties[name] == nil {
			r.properties[name] = &property{}
		}
		if p := r.properties[name]; !p.required {
			p.required, r.required = true, r.required+1
		}
	}
	for p, s := range r.PatternProperties {
		r.patternProperties = append(r.patternProperties, patternProperty{p.(libraryPattern).Pattern, t.rule(s)})
	}
	slices.SortFunc(r.patternProperties, func(a, b patternProperty) int { return strings.Compare(a.pattern.String(), b.pattern.String()) })
	r.otherProperties, r.names = t.optional(r.AdditionalProperties), t.rule(r.PropertyNames)
	for _, name := range slices.Sorted(maps.Keys(r.Dependencies)) {
		required, _ := r.Dependencies[name].([]string)
		r.dependencies = append(r.dependencies, dependency{name, required, t.optional(r.Dependencies[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(r.DependentSchemas)) {
		r.dependents = append(r.dependents, dependency{name: name, rule: t.rule(r.DependentSchemas[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(r.DependentRequired)) {
		r.dependents = append(r.dependents, dependency{name: name, required: r.DependentRequired[name]})
	}
	r.aboutObjects = r.properties != nil || r.AdditionalProperties != nil || r.names != nil || r.MinProperties != nil || r.MaxProperties != nil ||
		len(r.patternProperties)+len(r.dependencies)+len(r.dependents) > 0
}

// placeInResource reads two fields that the library does not export: a schema's resource, and that one's dynamic anchors.
// Reflection yields only their locations, for which the compiler has the schemas ready.
func (t *translator) placeInResource(r *rule, resources map[string]*resource) error {
	locationOf := func(s reflect.Value) string { return s.Elem().FieldByName("Location").String() }
	root := reflect.ValueOf(r.Schema).Elem().FieldByName("resource")
	if r.resource = resources[locationOf(root)]; r.resource != nil {
		return nil
	}
	locations := map[string]string{}
	if root.Elem().FieldByName("RecursiveAnchor").Bool() {
		locations[recursiveAnchor] = locationOf(root)
	}
	for name, s := range root.Elem().FieldByName("dynamicAnchors").Seq2() {
		locations[name.String()] = locationOf(s)
	}
	r.resource = &resource{anchors: map[string]*rule{}}
	resources[locationOf(root)] = r.resource
	for name, location := range locations {
		s, err := t.compiler.Compile(location)
		if err != nil {
			return err
		}
		anchor := t.rule(s)
		anchor.shared, r.resource.anchors[name] = true, anchor
	}
	return nil
}

func (t *translator) setGuard(r *rule) {
	const mostRefs = 4
	r.guard.types = anyType
	for s, refs := r, 0; s != nil && refs < mostRefs; s, refs = s.ref, refs+1 {
		allowed := s.types
		if allowed&integerType != 0 {
			allowed |= numberType
		}
		r.guard.types &= allowed
		t.spend(lookupCost * len(s.properties))
		for name, p := range s.properties {
			if value, ok := onlyString(p.rule); ok && name > r.guard.tag {
				r.guard.tag, r.guard.tagValue = name, value
			}
		}
	}
}

// onlyString returns the one string that a rule allows, if it is such a rule.
func onlyString(r *rule) (value string, ok bool) {
	switch {
	case r == nil:
	case r.Const != nil:
		value, ok = (*r.Const).(string)
	case r.Enum != nil && len(r.Enum.Values) == 1:
		value, ok = r.Enum.Values[0].(string)
	}
	return value, ok
}
