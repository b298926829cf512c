package ledger_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestRegisteredEntriesNeverChange(t *testing.T) {
	t.Parallel()
	s := New(t)
	colleague := s.As("acme", "colleague", "*")
	for _, c := range []struct {
		path, code, field  string
		entry, same, other Object
	}{
		{"policies", "policy_conflict", "min_trials", aPolicy, Object{"min_trials": 1, "unmeasured": "hold"}, Object{"min_trials": 2}},
		{"contexts", "context_conflict", "tools", aContext, Object{"tools": Object{}}, Object{"tools": Object{"search": "3"}}},
		{"procedures", "procedure_conflict", "instructions", aProposal, nil, Object{"instructions": "Be kind."}},
	} {
		read := func() Response { return s.Do(route+c.path+"/read", Object{"id": c.entry["id"]}) }
		read().Refused(404, "not_found")
		first := s.Do(route+c.path, c.entry).Want(200)
		Equal(t, colleague.Do(route+c.path, with(c.entry, c.same)).Raw(""), first.Raw(""))
		s.Do(route+c.path, with(c.entry, c.other)).Refused(409, c.code, c.field)
		Equal(t, read().Raw(""), first.Raw(""))
		Equal(t, first.Text("created_by.subject_id"), "admin")
	}
}

func TestBadEntriesNameTheField(t *testing.T) {
	t.Parallel()
	s := New(t)
	refused := func(path string, entry Object, field string, values ...any) {
		t.Helper()
		for _, value := range values {
			s.Do(route+path, with(entry, Object{field: value})).Refused(400, "invalid_request", field)
		}
	}
	refused("policies", aPolicy, "id", "", " ", strings.Repeat("é", 256)+"x")
	refused("policies", aPolicy, "algorithm", "t_test", nil)
	refused("policies", aPolicy, "qualification_trials", 1, 1_000_001, 2.5)
	refused("policies", aPolicy, "confidence_delta", 0, 0.5)
	refused("policies", aPolicy, "min_improvement", -0.1, 1, 0.96)
	refused("policies", aPolicy, "min_candidate_utility", -0.1, 1.1)
	refused("policies", aPolicy, "max_cost_units", -1, nil)
	refused("policies", aPolicy, "max_failure_streak", 0)
	refused("policies", aPolicy, "min_trials", 0, 501)
	refused("policies", aPolicy, "family_size", 0)
	refused("policies", aPolicy, "unmeasured", "zero")
	refused("policies", aPolicy, "drift_threshold", 1)
	refused("policies", with(aPolicy, Object{"min_improvement": 0.1}), "target_improvement", 0, 0.09, 1)
	for field, value := range (Object{"min_trials": 1, "target_improvement": 0, "family_size": 2, "unmeasured": "hold", "drift_threshold": 20}) {
		refused("policies", with(aPolicy, fixedRule), field, value)
	}
	tools := Object{}
	for i := range 129 {
		tools[fmt.Sprint(i)] = "1"
	}
	refused("contexts", aContext, "tools", tools, Object{" ": "1"}, Object{"search": ""}, Object{"search": strings.Repeat("x", 513)})
	refused("procedures", aProposal, "instructions", "", strings.Repeat("x", 65537))
	refused("procedures", aProposal, "source_refs", []string{}, []string{""}, []string{strings.Repeat("x", 2049)}, slices.Repeat([]string{"x"}, 129))

	s.Do(route+"procedures", aProposal).Refused(404, "not_found", "policy")
	s.Do(route+"policies", aPolicy).Want(200)
	s.Do(route+"procedures", aProposal).Refused(404, "not_found", "context")
	s.Do(route+"contexts", with(aContext, Object{"evaluation_contract": "judge"})).Want(200)
	s.Do(route+"procedures", aProposal).Refused(400, "invalid_request", "judge", "exact-match")
}

func TestLedgersAreKeptApart(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p")
	p.promote()
	reads := map[string]Object{
		"procedures/read": {"id": "p"}, "admissions/read": {"procedure_id": "p", "case_id": "win0"},
		"admissions/query": {"procedure_id": "p"}, "verify": {"procedure_id": "p"},
	}
	shop := s.As("acme", "admin", "*:shop", "procedure_evaluate:shop")
	stranger := s.As("globex", "admin", "*", "procedure_evaluate:default")
	writer := s.As("acme", "admin", "policy_admin", "procedure_propose", "procedure_evaluate:default")
	for path, body := range reads {
		shop.Do(route+path, body).Want(403)
		shop.Do(route+path+"?namespace=shop", body).Want(404)
		stranger.Do(route+path, body).Want(404)
		writer.Do(route+path, body).Want(403)
	}
	stranger.Do(route+"policies/read", Object{"id": "p"}).Want(404)
	stranger.Do(route+"contexts/read", Object{"id": "context"}).Want(404)
	Equal(t, stranger.Do(route+"procedures/query", nil).Raw("items"), "[]")

	shop.Do(route+"policies?namespace=shop", aPolicy).Refused(403, "forbidden", "policy_admin")
	shop.Do(route+"contexts?namespace=shop", aContext).Refused(403, "forbidden", "policy_admin")
	s.As("acme", "reader", "ledger_read").Do(route+"procedures", aProposal).Refused(403, "forbidden", "procedure_propose")
	shop.Do(route+"policies/read?namespace=shop", Object{"id": "p"}).Want(200)
	shop.Do(route+"contexts/read?namespace=shop", Object{"id": "context"}).Want(200)
	Equal(t, shop.Do(route+"select?namespace=shop", Object{"policy_id": "p", "context_id": "context"}).Text("type"), "baseline")

	// The same ids elsewhere are another procedure, case and evidence.
	shop.Do(route+"procedures?namespace=shop", with(aProposal, Object{"policy_id": "p"})).Want(200)
	ruled(p.by(shop).call("admissions?namespace=shop", Object{"submission": p.submission("win0", loss)}), "accepted", "accepted")
	ruled(propose(stranger, "p").admit("win0", tie), "accepted", "accepted")
}

func TestFamilyNeverOutgrowsItsSize(t *testing.T) {
	t.Parallel()
	s := New(t)
	first := propose(s.Client, "policy", Object{"family_size": 3})
	statuses := make([]int, 16)
	var group sync.WaitGroup
	for i := range statuses {
		group.Go(func() {
			r, _ := s.Try(route+"procedures", with(aProposal, Object{"id": fmt.Sprint(i / 2)}))
			statuses[i] = r.Status
		})
	}
	group.Wait()
	slices.Sort(statuses)
	Equal(t, statuses, append(slices.Repeat([]int{200}, 4), slices.Repeat([]int{409}, 12)...))
	s.Do(route+"procedures", aProposal).Refused(409, "family_full")
	first.sibling(first.id)
	s.Do(route+"procedures?namespace=shop", aProposal).Want(200)
	s.Do(route+"contexts", with(aContext, Object{"id": "other"})).Want(200)
	first.sibling("elsewhere", Object{"context_id": "other"})
}

// walk returns a field of every item of a query.
func walk(c Client, path string, query Object, field string) (values []string) {
	c.T.Helper()
	for {
		page := c.Do(route+path, query).Want(200)
		values = append(values, page.Each("items", field)...)
		if page.Raw("next_cursor") == "null" {
			return values
		}
		query = with(query, Object{"cursor": page.Text("next_cursor")})
	}
}

func TestQueriesFilterAndPage(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "b")
	p.sibling("a/../%").promote()
	propose(s.Client, "C")
	for _, c := range []struct {
		query Object
		want  []string
	}{
		{nil, []string{"C", "a/../%", "b"}},
		{Object{"state": "Candidate"}, []string{"C", "b"}},
		{Object{"policy_id": "b", "context_id": "context"}, []string{"a/../%", "b"}},
		{Object{"context_id": "other"}, nil},
	} {
		ids := walk(s.Client, "procedures/query", with(Object{"limit": 1}, c.query), "id")
		Equal(t, ids, c.want)
	}
	p.batch(slices.Concat(p.series("z", 2), p.series("y", 3, Object{"status": "cancelled"}), p.series("x", 1))).Want(200)
	for outcome, want := range map[any][]string{
		nil: {"z0", "z1", "y0", "y1", "y2", "x0"}, "accepted": {"z0", "z1", "x0"}, "cancelled": {"y0", "y1", "y2"}, "rejected": nil,
	} {
		ids := walk(s.Client, "admissions/query", Object{"procedure_id": "b", "limit": 2, "outcome": outcome}, "submission.case_id")
		Equal(t, ids, want)
	}
	p.call("admissions/query", Object{"cursor": "nonsense"}).Refused(400, "invalid_request", "cursor")
}

func TestPageOfLargeProceduresEndsEarly(t *testing.T) {
	t.Parallel()
	p := propose(New(t).Client, "p")
	for i := range 18 {
		p.sibling(fmt.Sprint(i), Object{"source_refs": slices.Repeat([]string{strings.Repeat("x", 2048)}, 128)})
	}
	var page struct {
		Items      []struct{ ID string }
		NextCursor string `json:"next_cursor"`
	}
	p.Do(route+"procedures/query", nil).Decode("", &page)
	Equal(t, len(page.Items), 16)
	rest := walk(p.Client, "procedures/query", Object{"cursor": page.NextCursor}, "id")
	Equal(t, rest, []string{"8", "9", "p"})
}

func (p procedure) selected(fields ...Object) Response {
	p.T.Helper()
	return p.Do(route+"select", with(Object{"policy_id": p.policy, "context_id": "context"}, fields...))
}

func TestFixedRuleSelectsTheHighestBound(t *testing.T) {
	t.Parallel()
	s := New(t)
	weak := propose(s.Client, "A weak one", fixedRule)
	const baseline = `{"type":"baseline","baseline_revision":"v1","reason":"no_qualified_compatible_procedure"}`
	propose(s.Client, "under another policy", fixedRule).promote()
	Equal(t, weak.selected().Raw(""), baseline)

	long := Object{"instructions": "ééééééé"}
	weak.sibling("a", long).promote()
	best := weak.sibling("Z", long)
	best.promote()
	weak.promote(Object{"candidate_utility": 0.95})
	Equal(t, weak.selected().Text("procedure.id"), "Z")
	Equal(t, weak.selected(Object{"max_instruction_bytes": 14}).Text("procedure.id"), "Z")
	Equal(t, weak.selected(Object{"max_instruction_bytes": 13}).Text("procedure.id"), weak.id)
	Equal(t, weak.selected(Object{"max_instruction_bytes": 0}).Raw(""), baseline)
	best.batch(best.series("m", 3, monitoring, loss)).Want(200)
	Equal(t, weak.selected(Object{"max_instruction_bytes": 1 << 40}).Text("procedure.id"), "a")

	s.Do(route+"contexts", with(aContext, Object{"id": "other"})).Want(200)
	Equal(t, weak.selected(Object{"context_id": "other"}).Raw(""), baseline)
	weak.selected(Object{"context_id": "absent"}).Refused(404, "not_found", "context")
	weak.selected(Object{"policy_id": "absent"}).Refused(404, "not_found", "policy")
}

func TestBettingRuleSelectsTheLatestPromotion(t *testing.T) {
	t.Parallel()
	modest := propose(New(t).Client, "modest")
	strong := modest.sibling("a strong one")
	strong.promote()
	modest.promote(Object{"candidate_utility": 0.2})
	strong.admit("watched", monitoring).Want(200)
	Equal(t, modest.selected().Text("type"), "procedure")
	Equal(t, modest.selected().Raw("procedure"), modest.read().Raw(""))

	byGain := Object{"prefer": "gain"}
	Equal(t, modest.selected(byGain).Text("procedure.id"), strong.id)
	strong.batch(strong.series("m", 20, monitoring, loss), untilDecision).Want(200)
	Equal(t, modest.selected(byGain).Text("procedure.id"), modest.id)
	Equal(t, modest.selected(Object{"prefer": "gain", "max_instruction_bytes": 1}).Text("type"), "baseline")
	modest.selected(Object{"prefer": "luck"}).Refused(400, "invalid_request", "prefer")
}
