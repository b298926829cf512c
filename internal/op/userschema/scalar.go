package userschema

import (
	"math/big"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/tenure/tenure/internal/op/userschema/pattern"
)

// identity applies the keywords after whose failure no other is looked at.
func (e *evaluator) identity(r *rule, n node, t types) bool {
	switch {
	case r.types&t == 0 && (t != numberType || r.types&integerType == 0 || !e.decimal(n).isInteger()):
		return e.reporting && e.fail(n, &kind.Type{Got: typeNames[t], Want: r.Types.ToStrings()})
	case r.constant != nil && !e.isIn(r.constant, n):
		return e.reporting && e.fail(n, &kind.Const{Want: *r.Const})
	case r.enum != nil && !e.isIn(r.enum, n):
		return e.reporting && e.fail(n, &kind.Enum{Want: r.Enum.Values})
	case r.Format != nil && t == stringType:
		return e.format(r, n)
	}
	return true
}

// format applies only in the drafts before 2019-09.
func (e *evaluator) format(r *rule, n node) bool {
	text := e.str(n)
	e.spend(100 + 8*len(text))
	var err error
	if r.Format.Name == "regex" {
		err = pattern.Validate(string(text), e.spend)
	} else {
		err = r.Format.Validate(string(text))
	}
	if err != nil {
		e.spend(200)
	}
	return err == nil || e.reporting && e.fail(n, &kind.Format{Got: excerpt(text), Want: r.Format.Name, Err: err})
}

func (e *evaluator) string(r *rule, n node) bool {
	ok, text := true, e.str(n)
	if r.MinLength != nil || r.MaxLength != nil {
		e.spend(2 + len(text)/2)
		length := 0
		for _, b := range text { // utf8.RuneCount would copy the text.
			if utf8.RuneStart(b) {
				length++
			}
		}
		if r.MinLength != nil && length < *r.MinLength {
			ok = e.reporting && e.fail(n, &kind.MinLength{Got: length, Want: *r.MinLength})
		}
		if r.MaxLength != nil && length > *r.MaxLength {
			ok = e.reporting && e.fail(n, &kind.MaxLength{Got: length, Want: *r.MaxLength})
		}
	}
	if r.pattern != nil && (ok || e.reporting) && !e.matches(r.pattern, n) {
		ok = e.reporting && e.fail(n, &kind.Pattern{Got: excerpt(text), Want: r.pattern.String()})
	}
	return ok
}

func (e *evaluator) matches(p *pattern.Pattern, n node) bool {
	if e.matcher == nil {
		e.matcher = pattern.NewMatcher(e.spend)
	}
	e.report.pattern = p
	matched, err := e.matcher.Match(p, e.str(n))
	if err != nil {
		panic(stopped{err})
	}
	e.report.pattern = nil
	return matched
}

// decimal returns a number, which holds until the next is read.
func (e *evaluator) decimal(n node) *decimal {
	e.spend(2 + len(e.raw(n))/2)
	e.number.read(e.raw(n))
	return &e.number
}

func (e *evaluator) bounds(r *rule, n node) bool {
	e.spend(4)
	ok, d := true, e.decimal(n)
	exact := func() *big.Rat {
		value, _ := new(big.Rat).SetString(string(e.raw(n)))
		return value
	}
	if r.minimum != nil && d.compare(r.minimum) < 0 {
		ok = e.reporting && e.fail(n, &kind.Minimum{Got: exact(), Want: r.Minimum})
	}
	if r.maximum != nil && d.compare(r.maximum) > 0 {
		ok = e.reporting && e.fail(n, &kind.Maximum{Got: exact(), Want: r.Maximum})
	}
	if r.above != nil && d.compare(r.above) <= 0 {
		ok = e.reporting && e.fail(n, &kind.ExclusiveMinimum{Got: exact(), Want: r.ExclusiveMinimum})
	}
	if r.below != nil && d.compare(r.below) >= 0 {
		ok = e.reporting && e.fail(n, &kind.ExclusiveMaximum{Got: exact(), Want: r.ExclusiveMaximum})
	}
	if r.factor != nil && !d.isMultipleOf(r.factor, e.meter) {
		ok = e.reporting && e.fail(n, &kind.MultipleOf{Got: exact(), Want: r.MultipleOf})
	}
	return ok
}
