package bench

import (
	"encoding/csv"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/ledger"
	tenure "github.com/tenure/tenure/sdk/go"
)

var (
	sweBench        = flag.String("swebench", "", "a folder with MODEL.csv files of instance_id, resolved and cost_usd")
	experimentCases = flag.Int("cases", 2000, "how many cases BenchmarkExperimentLength runs")
)

type armInput struct {
	CaseID           string  `json:"case_id"`
	Input            any     `json:"input"`
	Arm              string  `json:"arm"`
	BaselineRevision string  `json:"baseline_revision"`
	Instructions     *string `json:"instructions"`
}

type armResult struct {
	Utility float64 `json:"utility"`
	Cost    float64 `json:"cost_units"`
}

// startExperiment proposes a procedure and starts an experiment on handler "agent".
func startExperiment(s *Stack, policy ledger.PolicyTerms, context string, ids []string, concurrency int) string {
	policy.MaxCostUnits, policy.MaxLatencyMS = 100, 1e6
	s.Do("POST /v1/ledger/policies", policy).Want(200)
	s.Do("POST /v1/ledger/contexts", Object{"id": context, "task": "bench", "baseline_revision": "v1", "evaluation_contract": "score"}).Want(200)
	s.Do("POST /v1/ledger/procedures", Object{
		"id": "p", "policy_id": "policy", "context_id": context, "instructions": "Be brief.", "source_refs": []string{"none"},
	}).Want(200)
	cases := make([]Object, len(ids))
	for i, id := range ids {
		cases[i] = Object{"id": id, "input": strings.Repeat("x", 1000)}
	}
	return s.Do("POST /v1/ledger/experiments", Object{"procedure_id": "p", "handler": "agent", "cases": cases, "concurrency": concurrency}).Want(202).Text("id")
}

func awaitExperiment(s *Stack, id string) Response {
	for s.Do("GET /v1/runs/"+id+"?wait_seconds=60", nil).Raw("ended_at") == "null" {
		continue
	}
	return s.Ended(id, "succeeded")
}

func readModel(b *testing.B, model string) (ids []string, results map[string]armResult, cost float64) {
	file, err := os.Open(filepath.Join(*sweBench, model+".csv"))
	Check(b, err)
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	Check(b, err)
	results = map[string]armResult{}
	for _, row := range rows[1:] {
		var r armResult
		_, err := fmt.Sscan(row[1]+" "+row[2], &r.Utility, &r.Cost)
		Check(b, err)
		ids, results[row[0]], cost = append(ids, row[0]), r, cost+r.Cost
	}
	return ids, results, cost
}

// BenchmarkExperimentSWEBench replays recorded results, and counts every child that a worker began as paid for.
func BenchmarkExperimentSWEBench(b *testing.B) {
	if *sweBench == "" {
		b.Skip("needs -swebench")
	}
	for _, algorithm := range []string{ledger.AnytimeBetting, ledger.FixedBudget} {
		for _, pair := range [][2]string{{"sonnet-4-5", "gpt-5-mini"}, {"sonnet-4-5", "sonnet-4"}, {"gpt-5", "sonnet-4"}, {"gpt-5-nano", "gpt-5-mini"}} {
			for _, concurrency := range []int{1, 16} {
				b.Run(fmt.Sprintf("%s/%s-vs-%s/concurrency=%d", algorithm, pair[0], pair[1], concurrency), func(b *testing.B) {
					replay(b, algorithm, pair[0], pair[1], concurrency)
				})
			}
		}
	}
}

func replay(b *testing.B, algorithm, candidate, baseline string, concurrency int) {
	ids, candidates, candidateCost := readModel(b, candidate)
	_, baselines, baselineCost := readModel(b, baseline)
	var mu sync.Mutex
	begun, spent := map[string]bool{}, 0.0
	s := NewWorking(b)
	stop := s.ServeWith(tenure.Worker{Concurrency: 2 * concurrency}, tenure.NewHandler("agent", tenure.Options{}, func(_ *tenure.Context, in armInput) (armResult, error) {
		result := map[string]armResult{"baseline": baselines[in.CaseID], "candidate": candidates[in.CaseID]}[in.Arm]
		mu.Lock()
		begun[in.CaseID], spent = true, spent+result.Cost
		mu.Unlock()
		if concurrency > 1 && candidates[in.CaseID].Utility < baselines[in.CaseID].Utility {
			time.Sleep(time.Second) // A losing case finishes after the rest of its window.
		}
		return result, nil
	}))
	run := awaitExperiment(s, startExperiment(s, ledgerPolicy(algorithm, len(ids)), "swebench-"+baseline, ids, concurrency))
	stop()
	var used int
	run.Decode("result.cases_used", &used)
	if len(begun) > used+concurrency {
		b.Errorf("%d cases were begun and %d used", len(begun), used)
	}
	b.Log(run.Text("result.procedure.state"), run.Text("result.procedure.decisions.0.reason"))
	b.ReportMetric(float64(used), "used")
	b.ReportMetric(float64(len(begun)), "begun")
	b.ReportMetric(spent, "usd-spent")
	b.ReportMetric(candidateCost+baselineCost-spent, "usd-saved")
}

// BenchmarkExperimentLength reads the memory of a "tenure worker" process at each quarter of a long experiment.
func BenchmarkExperimentLength(b *testing.B) {
	s, metrics := New(b, WithTemporal(b)), FreeAddress(b)
	s.WorkerProcess("--metrics-listen", metrics)
	s.ServeWith(tenure.Worker{Concurrency: 32}, tenure.NewHandler("agent", tenure.Options{}, func(*tenure.Context, armInput) (armResult, error) {
		return armResult{1, 1}, nil
	}))
	ids := make([]string, *experimentCases)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	began := time.Now()
	id := startExperiment(s, ledgerPolicy(ledger.FixedBudget, len(ids)), "context", ids, 16)
	for quarter := 1; quarter <= 4; quarter++ {
		for done := 0; done < len(ids)*quarter/4; time.Sleep(250 * time.Millisecond) {
			Equal(b, s.Run(id).Raw("error"), "null")
			s.Do("POST /v1/ledger/procedures/read", Object{"id": "p"}).Decode("qualification_count", &done)
		}
		_, sample, _ := strings.Cut(string(s.At("http://"+metrics).Do("GET /metrics", nil).Body), "\nprocess_resident_memory_bytes ")
		var resident float64
		_, err := fmt.Sscan(sample, &resident)
		Check(b, err)
		b.ReportMetric(resident/(1<<20), fmt.Sprint("MiB-at-", len(ids)*quarter/4))
	}
	awaitExperiment(s, id)
	b.ReportMetric(float64(len(ids))/time.Since(began).Seconds(), "cases/s")
	executions, longest := s.WorkflowHistories(id)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(executions), "executions")
	b.ReportMetric(float64(longest), "most-events")
}
