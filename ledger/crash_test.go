package ledger_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func TestAcknowledgedReceiptsSurviveCrashes(t *testing.T) {
	t.Parallel()
	const clients, cases, casesEach, trials = 32, 480, 30, 300
	db := OwnPostgres(t)
	// With this setting a commit is acknowledged before it is on disk, unless admission overrides it.
	s := New(t, func(s *server.Settings) { s.DatabaseURL = db.URL("postgres") + "&synchronous_commit=off" })
	doomed, first := s.ServeProcess(FreeAddress(t))
	_, second := s.ServeProcess(FreeAddress(t))
	p := propose(second, "p", Object{"min_trials": trials})

	var (
		mu           sync.Mutex
		acknowledged = map[string]string{}
		progress     atomic.Int64
		failures     atomic.Int64
		group        sync.WaitGroup
	)
	// Each case comes from two clients, and every fourth shares its evidence with the one before.
	submit := func(client, c int) {
		evidence := Object{"evidence_ref": fmt.Sprint("trace:", c-(c%4)/3)}
		body := Object{"procedure_id": p.id, "submission": p.submission(fmt.Sprint(c), evidence)}
		for attempt := client; t.Context().Err() == nil; attempt++ {
			r, err := []Client{first, second}[attempt%2].Try(route+"admissions", body)
			if err != nil || r.Status == 503 {
				failures.Add(1)
				time.Sleep(20 * time.Millisecond)
				continue
			}
			mu.Lock()
			defer mu.Unlock()
			if earlier := acknowledged[fmt.Sprint(c)]; r.Status != 200 || (earlier != "" && earlier != r.Raw("")) {
				t.Errorf("case %d got %d %s after %s", c, r.Status, r.Body, earlier)
			}
			acknowledged[fmt.Sprint(c)] = r.Raw("")
			progress.Add(1)
			return
		}
	}
	// The last third of the work waits for the crashes, so that they cannot come too late.
	crashed := make(chan struct{})
	t.Cleanup(group.Wait)
	for client := range clients {
		group.Go(func() {
			for i := range casesEach {
				if i == casesEach*2/3 {
					select {
					case <-crashed:
					case <-t.Context().Done():
					}
				}
				submit(client, i*clients/2+client/2)
			}
		})
	}
	Eventually(t, "admissions are under way", func() bool { return progress.Load() > 50 })
	doomed.Kill()
	Eventually(t, "the other frontend carries on", func() bool { return progress.Load() > 250 })
	db.Kill()
	Check(t, db.Start(t.Context()))
	close(crashed)
	Eventually(t, "every case is acknowledged", func() bool { return progress.Load() == clients*casesEach })
	Equal(t, failures.Load() > 0, true)

	var receipts []json.RawMessage
	Eventually(t, "the frontend has only live connections", func() bool {
		return p.call("admissions/query", Object{"limit": 500}).Status == 200
	})
	p.call("admissions/query", Object{"limit": 500}).Want(200).Decode("items", &receipts)
	Equal(t, len(receipts), cases)
	counted := map[string]bool{}
	for _, text := range receipts {
		r := Response{T: t, Body: text}
		Equal(t, r.Raw(""), acknowledged[r.Text("submission.case_id")])
		delete(acknowledged, r.Text("submission.case_id"))
		if evidence := r.Text("submission.evidence_ref"); r.Text("outcome") == "accepted" {
			Equal(t, counted[evidence], false)
			counted[evidence] = true
		}
	}
	Equal(t, len(counted), trials)
	Equal(t, p.read().Raw("qualification_count"), fmt.Sprint(trials))
	Equal(t, p.read().Each("decisions", "to"), []string{"Active"})
	p.sound(cases)
}
