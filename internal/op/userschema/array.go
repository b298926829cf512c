package userschema

import (
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/message"
)

func (e *evaluator) array(r *rule, n node, marks evaluated) bool {
	ok, count := true, e.children(n, e.meter)
	if r.MinItems != nil && count < *r.MinItems {
		ok = e.reporting && e.fail(n, &kind.MinItems{Got: count, Want: *r.MinItems})
	}
	if r.MaxItems != nil && count > *r.MaxItems {
		ok = e.reporting && e.fail(n, &kind.MaxItems{Got: count, Want: *r.MaxItems})
	}
	if r.UniqueItems && count > 1 && (ok || e.reporting) {
		if indexes, found := e.firstDuplicate(n, count); found {
			ok = e.reporting && e.fail(n, &kind.UniqueItems{Duplicates: indexes})
		}
	}
	for item, i := n+1, 0; i < count && (ok || e.reporting); item, i = e.after(item), i+1 {
		switch {
		case i < len(r.prefixItems):
			ok = e.fits(r.prefixItems[i], item) && ok
		case r.otherItems != nil:
			ok = e.fits(r.otherItems, item) && ok
		case r.AdditionalItems == nil:
			continue
		}
		marks.mark(i)
	}
	if r.AdditionalItems == false && count > len(r.prefixItems) {
		ok = e.reporting && e.fail(n, &kind.AdditionalItems{Count: count - len(r.prefixItems)})
	}
	return (ok || e.reporting) && (r.contains == nil || e.contains(r, n, marks)) && ok
}

func (e *evaluator) contains(r *rule, n node, marks evaluated) bool {
	least := 1
	if r.MinContains != nil {
		least = *r.MinContains
	}
	found := containsCount{bound: "min", want: least}
	count := 0
	for item := n + 1; item < e.end(n); item, count = e.after(item), count+1 {
		if found.count >= least && r.MaxContains == nil && marks == nil {
			return true
		}
		if !e.quietly(r.contains, item, nil) {
			continue
		}
		if found.count++; e.reporting && found.count <= maxListed {
			found.indexes = append(found.indexes, strconv.Itoa(count))
		}
		if r.DraftVersion >= 2020 {
			marks.mark(count)
		}
	}
	ok := found.count >= least
	switch {
	case ok || !e.reporting:
	case found.count < count: // The items that do not fit are the explanation.
		e.report.failed = true
		for item := n + 1; item < e.end(n); item = e.after(item) {
			e.fits(r.contains, item)
		}
	case r.MinContains == nil:
		e.fail(n, &kind.Contains{})
	case count == 0:
		e.fail(n, &kind.MinContains{Want: least})
	default:
		e.fail(n, found)
	}
	if r.MaxContains != nil && found.count > *r.MaxContains {
		found.bound, found.want = "max", *r.MaxContains
		ok = e.reporting && e.fail(n, found)
	}
	return ok
}

// containsCount has the words of the library's error, which would need every index.
type containsCount struct {
	bound       string
	want, count int
	indexes     []string
}

func (c containsCount) LocalizedString(p *message.Printer) string {
	return p.Sprintf("%s %d items required to match contains schema, but matched %d items at %s", c.bound, c.want, c.count, strings.Join(c.indexes, " "))
}
