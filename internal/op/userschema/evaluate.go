package userschema

import (
	"errors"
	"maps"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/tenure/tenure/internal/op/userschema/pattern"
)

const (
	// maxDepth bounds the subschemas that apply inside one another, and so the stack.
	maxDepth = 10_000

	ruleCost   = 7
	lookupCost = 6
	// A verdict is remembered if it took worthRemembering, not counting those remembered within it.
	// So there are few of them, and what is not remembered is cheap to do again.
	worthRemembering = 300
	rememberCost     = 60
)

var errDepth = errors.New("subschemas are nested too deep")

// evaluator checks one document. It stands in for the library's validator, which tries each
// branch of a union on the whole value, keeps every error, and cannot be stopped.
type evaluator struct {
	encoder
	matcher *pattern.Matcher
	encoded []byte

	stack []frame
	scope *scope
	// verdicts makes a recursive union linear. remembered is the work that went into them.
	verdicts   map[application]bool
	remembered int
	// cycles counts the references that came back to the same rule and value.
	cycles int

	// reporting is set where a failure is to be explained. Elsewhere the first one ends a rule.
	reporting bool
	report    report
}

// frame is a rule being applied. keyword is the reference that led to it, if one did.
type frame struct {
	rule    *rule
	value   node
	keyword string
}

type application struct {
	rule  *rule
	scope *scope
	value node
}

// evaluated marks, by index, the properties or items that some keyword has looked at.
// It is nil unless unevaluatedProperties or unevaluatedItems wants to know.
type evaluated []bool

func (marks evaluated) mark(index int) {
	if marks != nil {
		marks[index] = true
	}
}

// fits applies a rule to a value inside the current one.
func (e *evaluator) fits(r *rule, n node) bool { return e.apply(r, n, "", nil) }

// quietly applies a rule whose failure is not, or not yet, an error.
func (e *evaluator) quietly(r *rule, n node, marks evaluated) bool {
	was := e.reporting
	e.reporting = false
	ok := e.apply(r, n, "", marks)
	e.reporting = was
	return ok
}

// goOn records a keyword's verdict in ok, and says whether to look at more.
func (e *evaluator) goOn(ok *bool, verdict bool) bool {
	*ok = *ok && verdict
	return *ok || e.reporting
}

// apply reports whether a value fits a rule and, if so, adds what the rule evaluated to marks.
func (e *evaluator) apply(r *rule, n node, keyword string, marks evaluated) bool {
	e.spend(ruleCost)
	if r.Bool != nil {
		return *r.Bool || e.reporting && e.fail(n, &kind.FalseSchema{})
	}
	if len(e.stack) == maxDepth {
		panic(stopped{errDepth})
	}
	outer := e.scope
	if r.resource != nil {
		e.scope = e.enter(r.resource)
	}
	e.stack = append(e.stack, frame{r, n, keyword})
	var ok bool
	switch {
	case r.shared && e.inCycle():
	case marks == nil && (r.shared || r.unevaluatedProperties != nil || r.unevaluatedItems != nil):
		ok = e.applyOnce(r, n)
	default:
		ok = e.keywords(r, n, marks)
	}
	e.stack, e.scope = e.stack[:len(e.stack)-1], outer
	return ok
}

func (e *evaluator) applyOnce(r *rule, n node) bool {
	key := application{r, e.scope, n}
	if len(e.verdicts) > 0 {
		// A large map is slow, since it does not fit in the processor's cache.
		e.spend(lookupCost + min(len(e.verdicts)/4096, 3*lookupCost))
		if ok, known := e.verdicts[key]; known && (ok || !e.reporting) {
			return ok
		}
	}
	before, cycles := e.used-e.remembered, e.cycles
	ok := e.keywords(r, n, nil)
	// Whether a cycle is met depends on the way here, so such a verdict holds only this once.
	if work := e.used - e.remembered - before; work >= worthRemembering && cycles == e.cycles {
		if e.verdicts == nil {
			e.verdicts = map[application]bool{}
		}
		e.spend(rememberCost)
		e.verdicts[key], e.remembered = ok, e.remembered+work+rememberCost
	}
	return ok
}

// keywords takes them in the library's order, which is the order of the errors.
func (e *evaluator) keywords(r *rule, n node, marks evaluated) bool {
	t := e.typeOf(n)
	if !e.identity(r, n, t) {
		return false
	}
	var own evaluated
	var rest *rule
	switch t {
	case objectType:
		rest = r.unevaluatedProperties
	case arrayType:
		rest = r.unevaluatedItems
	}
	if marks != nil || rest != nil {
		e.spend(2 * lookupCost)
		own = make(evaluated, e.children(n, e.meter))
	}
	ok := r.ref == nil || e.apply(r.ref, n, "$ref", own)
	switch {
	case !ok && !e.reporting:
		return false
	case t == objectType && r.aboutObjects:
		ok = e.object(r, n, own) && ok
	case t == arrayType && r.aboutArrays:
		ok = e.array(r, n, own) && ok
	case t == stringType:
		ok = e.string(r, n) && ok
	case t == numberType && r.aboutNumbers:
		ok = e.bounds(r, n) && ok
	}
	if r.combines && (ok || e.reporting) {
		ok = e.combinations(r, n, own) && ok
	}
	if rest != nil && (ok || e.reporting) {
		ok = e.unevaluated(rest, n, own) && ok
	}
	for i := 0; ok && i < len(marks); i++ {
		marks[i] = marks[i] || own[i]
	}
	return ok
}

func (e *evaluator) unevaluated(r *rule, n node, marks evaluated) bool {
	ok, isObject := true, e.typeOf(n) == objectType
	for child, i := n+1, 0; child < e.end(n); child, i = e.after(child), i+1 {
		if isObject {
			child++
		}
		if !marks[i] && !e.goOn(&ok, e.fits(r, child)) {
			break
		}
		marks[i] = true
	}
	return ok
}

// inCycle fails the rule on top of the stack if it is already being applied to the same value.
func (e *evaluator) inCycle() bool {
	top := len(e.stack) - 1
	now := e.stack[top]
	for i := top - 1; i >= 0 && e.stack[i].value == now.value; i-- {
		if e.spend(1); e.stack[i].rule == now.rule {
			if e.cycles++; e.reporting {
				e.fail(now.value, &kind.RefCycle{URL: now.rule.Location, KeywordLocation1: e.keywordPath(top), KeywordLocation2: e.keywordPath(i)})
			}
			return true
		}
	}
	return false
}

func (e *evaluator) keywordPath(top int) string {
	var path strings.Builder
	for i := 1; i <= top && path.Len() < excerptBytes; i++ {
		if f := e.stack[i]; f.keyword != "" {
			path.WriteString("/" + f.keyword)
		} else {
			path.WriteString(strings.TrimPrefix(f.rule.Location, e.stack[i-1].rule.Location))
		}
	}
	return path.String()
}

// scope is the dynamic anchors of the resources that led to a rule. The outermost of a name wins.
type scope struct {
	anchors map[string]*rule
	inner   map[*resource]*scope
}

func (e *evaluator) enter(r *resource) *scope {
	if e.spend(lookupCost); e.scope == nil {
		e.scope = &scope{inner: map[*resource]*scope{}}
	}
	outer := e.scope
	if inner := outer.inner[r]; inner != nil {
		return inner
	}
	// The price is mostly for the memory.
	e.spend(2000 + 200*(len(r.anchors)+len(outer.anchors)))
	inner := &scope{maps.Clone(r.anchors), map[*resource]*scope{}}
	if maps.Copy(inner.anchors, outer.anchors); len(inner.anchors) == len(outer.anchors) {
		inner = outer
	}
	outer.inner[r] = inner
	return inner
}
