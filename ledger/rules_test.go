package ledger_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/ledger"
)

func TestVectorsGiveTheirDecisionsAndStatistics(t *testing.T) {
	t.Parallel()
	var file struct {
		Legend  map[string]Object
		Vectors []struct {
			Name, Qualification, Monitoring string
			Policy, Outcomes, Final         Object
			Decisions                       []Object
		}
	}
	text, err := os.ReadFile("testdata/ledger-vectors.json")
	Check(t, err)
	Check(t, json.Unmarshal(text, &file))
	Equal(t, len(file.Vectors), 21)
	s := New(t)
	for _, v := range file.Vectors {
		t.Run(v.Name, func(t *testing.T) {
			p := propose(Client{T: t, URL: s.URL, Key: s.Key}, v.Name, v.Policy)
			var submissions []Object
			for i, letter := range v.Qualification + v.Monitoring {
				sub := p.submission(fmt.Sprint(i+1), Object{"baseline_utility": nil, "candidate_utility": nil}, file.Legend[string(letter)])
				if i >= len(v.Qualification) {
					sub = with(sub, monitoring)
				}
				submissions = append(submissions, sub)
			}
			// Small batches take the statistics through Postgres and back many times.
			for batch := range slices.Chunk(submissions, 5) {
				p.batch(batch).Want(200)
			}
			var got Object
			read := p.read()
			read.Decode("", &got)
			Equal(t, got["outcomes"], any(v.Outcomes))
			Equal(t, len(read.Each("decisions", "to")), len(v.Decisions))
			for i, want := range v.Decisions {
				Equal(t, read.Each("decisions", "case_id")[i], fmt.Sprint(want["at"]))
				Equal(t, any(read.Each("decisions", "to")[i]), want["to"])
				Equal(t, any(read.Each("decisions", "reason")[i]), want["reason"])
			}
			Equal(t, got["log_evidence"] == nil, v.Final["log_evidence"] == nil)
			for field, want := range v.Final {
				if number, ok := want.(float64); !ok {
					Equal(t, got[field], want)
				} else if math.Abs(got[field].(float64)-number) > 1e-6 {
					t.Errorf("%s is %v, want %v", field, got[field], want)
				}
			}
			p.sound(len(submissions))
		})
	}
}

func TestFixedRuleGivesTheFirstReasonThatApplies(t *testing.T) {
	t.Parallel()
	s := New(t)
	for reason, trial := range map[string]Object{
		"over_budget":              {"candidate_utility": 0, "candidate_latency_ms": 1001},
		"low_utility":              {"candidate_utility": 0},
		"insufficient_improvement": {"candidate_utility": 0.5},
		"qualified":                {"candidate_cost_units": 10, "candidate_latency_ms": 1000},
	} {
		p := propose(s.Client, reason, fixedRule, Object{"min_candidate_utility": 0.5})
		p.batch(p.series("c", 8, trial)).Want(200)
		Equal(t, p.read().Each("decisions", "reason"), []string{reason})
	}
}

func TestProcedureSaysWhenUnmeasuredCasesHoldItBack(t *testing.T) {
	t.Parallel()
	s := New(t)
	held := propose(s.Client, "held")
	held.admit("lost", Object{"status": "incomplete"}).Want(200)
	held.batch(held.series("c", 7)).Want(200)
	Equal(t, held.read().Text("state"), "Candidate")
	Equal(t, held.read().Raw("held_at_trial"), "7")

	free := held.sibling("free")
	free.admit("foreign", Object{"baseline_revision": "v0"}).Want(200)
	free.admit("tuned", Object{"evidence_ref": "tuning-set"}).Want(200)
	free.admit("early", monitoring).Want(200)
	free.batch(free.series("c", 7)).Want(200)
	Equal(t, free.read().Text("state"), "Active")
	Equal(t, free.read().Raw("held_at_trial"), "")
}

func TestBoundOfALongStreamDoesNotOverflow(t *testing.T) {
	t.Parallel()
	p := propose(New(t).Client, "p", Object{"qualification_trials": 1000, "min_trials": 1000})
	p.batch(p.series("c", 1000)).Want(200)
	var bound float64
	p.read().Decode("lower_improvement_bound", &bound)
	wealth := 0.0
	for _, c := range []float64{0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95} {
		wealth += math.Pow(1+c*(1-bound)/(1+bound), 1000) / 8
	}
	if math.Abs(wealth-20) > 1e-6 {
		t.Fatalf("the wealth at the bound %v is %v, want 1/δ = 20", bound, wealth)
	}
	p.sound(1000)
}

func TestUnacceptedSubmissionsChangeNoStatisticOrState(t *testing.T) {
	t.Parallel()
	s := New(t)
	random := rand.New(rand.NewPCG(1, 2))
	states := map[string]bool{}
	for i := range 40 {
		p := propose(s.Client, fmt.Sprint("p", i), []Object{nil, fixedRule}[i%2])
		history := p.series("first", 1+random.IntN(12), []Object{nil, nil, loss}[random.IntN(3)])
		history = append(history, p.series("then", random.IntN(9), monitoring, loss)...)
		p.batch(history).Want(200)
		var before, after Object
		p.read().Decode("", &before)
		states[before["state"].(string)] = true

		var noise []Object
		for j := range 1 + random.IntN(60) {
			sub := p.submission(fmt.Sprint("noise", j), Object{"baseline_utility": random.Float64(), "candidate_utility": random.Float64()})
			if before["state"] == "Active" {
				sub = with(sub, monitoring)
			}
			for range 1 + random.IntN(3) {
				sub = with(sub, unaccepted[random.IntN(len(unaccepted))].change)
			}
			noise = append(noise, sub)
		}
		receipts := p.batch(noise).Want(200)
		Equal(t, slices.Compact(receipts.Each("receipts", "evaluation")), []string{"null"})
		p.read().Decode("", &after)
		Equal(t, after["outcomes"].(Object)["accepted"], before["outcomes"].(Object)["accepted"])
		Equal(t, with(after, Object{"outcomes": nil}), with(before, Object{"outcomes": nil}))
		p.sound(len(history) + len(noise))
	}
	Equal(t, len(states), 4)
}

// promotions returns the share of seeded streams on which the policy promotes. A case is
// a win, a loss or a tie, and a loss is filed as incomplete with the chance hidden.
func promotions(t *testing.T, changes Object, wins, losses, hidden float64) float64 {
	var policy ledger.PolicyTerms
	text, err := json.Marshal(with(aPolicy, Object{"qualification_trials": 300}, changes))
	Check(t, err)
	Check(t, json.Unmarshal(text, &policy))
	const streams = 600
	random := rand.New(rand.NewPCG(3, 4))
	zero, one, promoted := 0.0, 1.0, 0.0
	for range streams {
		state, _, err := ledger.Simulate(policy, func(yield func(ledger.Submission) bool) {
			for {
				sub := ledger.Submission{Status: ledger.Complete, BaselineUtility: &one, CandidateUtility: &one, CandidateCostUnits: &one, CandidateLatencyMS: &one}
				if x := random.Float64(); x < wins {
					sub.BaselineUtility = &zero
				} else if x < wins+losses {
					sub.CandidateUtility = &zero
					if random.Float64() < hidden {
						sub.Status = "incomplete"
					}
				}
				if !yield(sub) {
					return
				}
			}
		})
		Check(t, err)
		if state == ledger.Active {
			promoted++
		}
	}
	return promoted / streams
}

func TestFalsePromotionStaysUnderDelta(t *testing.T) {
	t.Parallel()
	fixed, margin := Object{"algorithm": ledger.FixedBudget}, Object{"min_improvement": 0.1}
	for name, c := range map[string]struct {
		policy               Object
		wins, losses, hidden float64
		least, most          float64
	}{
		"fixed, at the widest spread":   {fixed, 0.5, 0.5, 0, 0, 0.05},
		"fixed, at min_improvement":     {with(fixed, margin), 0.55, 0.45, 0, 0, 0.05},
		"betting, at the widest spread": {nil, 0.5, 0.5, 0, 0, 0.05},
		"betting, with ties":            {nil, 0.15, 0.15, 0, 0, 0.05},
		"betting, at min_improvement":   {margin, 0.3, 0.2, 0, 0, 0.05},
		"hold, half the losses hidden":  {nil, 0.3, 0.3, 0.5, 0, 0.05},
		// The simulation can tell a promotion when there is one.
		"ignore, half the losses hidden": {Object{"unmeasured": "ignore"}, 0.3, 0.3, 0.5, 0.8, 1},
		"fixed, a real gain":             {fixed, 0.4, 0.1, 0, 0.95, 1},
		"betting, a real gain":           {nil, 0.4, 0.1, 0, 0.95, 1},
	} {
		share := promotions(t, c.policy, c.wins, c.losses, c.hidden)
		t.Logf("%s: %.3f", name, share)
		if share < c.least || share > c.most {
			t.Errorf("%s: promoted %.3f, want %v to %v", name, share, c.least, c.most)
		}
	}
}

func TestCaseOrderDependsOnTheContextAlone(t *testing.T) {
	t.Parallel()
	for _, cases := range [][]string{{"a", "b", "c", "d", "e"}, {"e", "c", "a", "d", "b"}} {
		ledger.SortCases("context", cases, func(id string) string { return id })
		Equal(t, cases, []string{"a", "c", "e", "b", "d"}) // By: printf 'context\na' | sha256sum
	}
}
