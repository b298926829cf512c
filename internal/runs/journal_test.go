package runs_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// journaled starts a run that the test then holds as its worker.
func journaled(t *testing.T, configure ...func(*server.Settings)) (s *Stack, id string, l HeldLease) {
	s = NewWorking(t, configure...)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600, "retry": Object{"initial_seconds": 0.01}}).Want(200)
	id = s.Start("manual", nil)
	return s, id, s.LeaseWithJournal("manual")
}

func step(key string, value any) Object { return Object{"kind": "step", "key": key, "value": value} }
func wait(fields Object) Object         { return Object{"kind": "wait", "wait": fields} }
func failure(key string) Object {
	return Object{"kind": "failure", "key": key, "error": Object{"message": "down"}}
}

func lastSeq(page Response) json.Number {
	seqs := page.Each("entries", "seq")
	return json.Number(seqs[len(seqs)-1])
}

func TestRepeatedRecordsAreStoredOnce(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	records := []Object{
		step("a", 1), failure("b"), {"kind": "settle", "key": "b"}, wait(Object{"key": "c", "child": Object{"handler": "manual"}}),
		wait(Object{"key": "d", "event": "e"}), {"kind": "close", "key": "d"},
		{"kind": "retry", "key": "f", "tries": 1, "after_seconds": 3600, "error": Object{}},
	}
	first, history := l.Append(records...).Want(200), s.History(id)
	Equal(t, first.Each("entries", "kind"), []string{"value", "failure", "closed"})
	Equal(t, l.Append(records...).Want(200).Raw("entries"), first.Raw("entries"))
	Equal(t, l.Append(records[0]).Want(200).Raw("entries"), first.Raw("entries"))
	Equal(t, s.History(id), history)
	Equal(t, len(childrenOf(s.Client, id, "id")), 1)
	Equal(t, s.Run(id).Each("waiting", "key"), []string{"c", "f"})
	listed := s.Do("GET /v1/runs/"+id+"/checkpoints", nil)
	Equal(t, []string{listed.Text("items.1.failure.message"), listed.Raw("items.2.closed")}, []string{"down", "true"})
}

func TestJournalComesInPagesAndNotBackToItsWriter(t *testing.T) {
	t.Parallel()
	s, _, l := journaled(t)
	for _, key := range []string{"a", "b", "c"} {
		Equal(t, len(l.Append(step(key, strings.Repeat("x", 3<<20))).Want(200).Body) < 1000, true)
	}
	l.Call("release", Object{}).Want(200)
	l = s.LeaseWithJournal("manual")
	first := l.Call("journal/read", Object{}).Want(200)
	rest := l.Call("journal/read", Object{"after": lastSeq(first)}).Want(200)
	Equal(t, [][]string{first.Each("entries", "key"), rest.Each("entries", "key")}, [][]string{{"a", "b"}, {"c"}})
	Equal(t, []string{first.Raw("more"), rest.Raw("more"), l.Raw("checkpoints"), l.Raw("journal.seq")}, []string{"true", "", "{}", string(lastSeq(rest))})
	Equal(t, len(rest.Text("entries.0.value")), 3<<20)
	l.Append(step("a", 2)).Refused(409, "checkpoint_conflict", `"a"`)
}

func TestParkingMissesNoOutcome(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	l.Call("park", Object{}).Refused(400, "invalid_request", "no wait is open")
	l.Append(wait(Object{"key": "a", "event": "number"}), wait(Object{"key": "b", "event": "number"})).Want(200)
	raise(s.Client, id, 1).Want(202)
	Equal(t, s.Run(id).Text("status"), "running")
	Equal(t, l.Call("park", Object{"after": 0}).Want(200).Text("status"), "queued")

	l = s.LeaseWithJournal("manual")
	Equal(t, l.Raw("journal.open_waits"), `["b"]`)
	Equal(t, l.Call("park", Object{"after": json.Number(l.Raw("journal.seq"))}).Want(200).Text("status"), "waiting")
	raise(s.Client, id, 2).Want(202)
	Equal(t, s.LeaseWithJournal("manual").Call("journal/read", Object{}).Each("entries", "value"), []string{`{"payload":1}`, `{"payload":2}`})
}

func TestOutcomesAreInTheOrderThatTheyHappened(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	raise(s.Client, id, 1).Want(202)
	page := l.Append(wait(Object{"key": "now", "after_seconds": 0}), wait(Object{"key": "event", "event": "number"}), wait(Object{"key": "past", "until": "2020-01-01T00:00:00Z"}))
	Equal(t, page.Want(200).Each("entries", "key"), []string{"past", "event", "now"})
}

func TestOnlyUnsettledFailuresAreStruckOut(t *testing.T) {
	t.Parallel()
	s, _, l := journaled(t)
	l.Append(step("done", 1), Object{"kind": "close", "key": "early"}, failure("past"), Object{"kind": "settle", "key": "past"},
		failure("raised"), failure("other"), Object{"kind": "close", "key": "late"}).Want(200)
	l.Call("fail", Object{"error": Object{"step": "raised"}, "strike": []string{"done", "past", "raised"}}).Want(200)
	l = s.LeaseWithJournal("manual")
	page := l.Call("journal/read", Object{})
	Equal(t, page.Each("entries", "key"), []string{"done", "early", "past", "other", "raised", "late"})
	Equal(t, page.Each("entries", "kind"), []string{"value", "closed", "failure", "failure", "retry", "retry"})

	// This attempt only replays "other", so it is not counted.
	l.Append(step("raised", 2)).Want(200)
	l.Call("fail", Object{"error": Object{"step": "other"}, "strike": []string{"other"}}).Want(200)
	Equal(t, []string{l.Raw("attempt"), s.LeaseWithJournal("manual").Raw("attempt")}, []string{"2", "2"})
}

func TestBadRecordsAreRefusedWhole(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t, func(s *server.Settings) { s.Limits.CheckpointBytes, s.Limits.Checkpoints = 100, 1500 })
	s.Do("PUT /v1/handlers/count", Object{"input_schema": Object{"type": "integer"}}).Want(200)
	fanOut := func(fields Object) Object {
		fields["handler"] = "count"
		return wait(Object{"key": "w", "children": fields})
	}
	for detail, record := range map[string]Object{
		"records[1].wait: is required":        {"kind": "wait"},
		"records[1].key":                      {"kind": "step"},
		"records[1].error":                    {"kind": "failure", "key": "k"},
		"only one of until and after_seconds": wait(Object{"key": "w", "after_seconds": 1, "until": "2030-01-01T00:00:00Z"}),
		"take_all":                            wait(Object{"key": "w", "after_seconds": 1, "take_all": true}),
		"failed_tries":                        wait(Object{"key": "w", "after_seconds": 1, "failed_tries": 1}),
		"children.inputs[1]":                  fanOut(Object{"count": 2, "inputs": []any{1, "two"}}),
		"go past the count":                   fanOut(Object{"count": 1, "inputs": []any{1, 2}}),
		"0 inputs have been sent":             fanOut(Object{"count": 2, "offset": 1, "inputs": []any{1}}),
		"limit of 1500 checkpoints":           fanOut(Object{"count": 2000}),
		"children.count":                      fanOut(Object{"count": 10_001}),
	} {
		l.Append(step("sound", 1), record).Refused(400, "invalid_request", strings.Split(detail, ": ")...)
	}
	l.Append(step("large", strings.Repeat("x", 100))).Want(413)
	stranger := s.As("acme", "worker", "run_work")
	stranger.Do("POST /v1/leases/journal", Object{"lease_token": l.Text("lease_token"), "records": []Object{fanOut(Object{"count": 0})}}).Refused(403, "forbidden", "run_start")
	l.Call("suspend", Object{"waits": []Object{{"key": "w", "event": "e"}}}).Refused(400, "invalid_request", "journal")
	Equal(t, s.History(id), "created attempt_started")

	var many []Object
	for i := range 1000 {
		many = append(many, wait(Object{"key": fmt.Sprint(i), "event": "e"}))
	}
	l.Append(many...).Want(200)
	l.Append(wait(Object{"key": "more", "event": "e"})).Refused(400, "invalid_request", "more than 1000 at once")

	s.Start("manual", nil)
	s.Do("POST /v1/leases/journal", Object{"lease_token": s.Lease("manual").Text("lease_token"), "records": []Object{failure("k")}}).Refused(400, "invalid_request", "journal: true")
}

func TestFanOutGoesOnWithNoWorkerAndStopsWithItsParent(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	s.Do("PUT /v1/handlers/part", Object{}).Want(200)
	share := func(offset int, inputs ...int) Object {
		return wait(Object{"key": "fan", "children": Object{"handler": "part", "count": 5, "concurrency": 2, "offset": offset, "inputs": inputs}})
	}
	l.Append(share(0, 0, 1, 2)).Want(200)
	Equal(t, s.Run(id).Raw("waiting"), "[]")
	l.Append(share(3, 3, 4)).Want(200)
	l.Call("park", Object{}).Want(200)
	s.Do("POST /v1/leases/complete", Object{"lease_token": s.Lease("part").Text("lease_token")}).Want(200)
	Eventually(t, "a third child starts", func() bool { return len(childrenOf(s.Client, id, "id")) == 3 })
	run := s.Run(id)
	Equal(t, []string{run.Text("status"), run.Raw("waiting.0.children")},
		[]string{"waiting", `{"handler":"part","handler_version":1,"count":5,"concurrency":2,"ended":1}`})

	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	Equal(t, slices.Sorted(slices.Values(childrenOf(s.Client, id, "status"))), []string{"cancelled", "cancelled", "succeeded"})
}

func TestFanOutOfADeletedHandlerEndsWithFailures(t *testing.T) {
	t.Parallel()
	s, _, l := journaled(t)
	s.Do("PUT /v1/handlers/part", Object{}).Want(200)
	l.Append(wait(Object{"key": "fan", "children": Object{"handler": "part", "count": 3, "concurrency": 1, "inputs": []int{0, 1, 2}}})).Want(200)
	child := s.Lease("part")
	s.Do("DELETE /v1/handlers/part", nil).Want(200)
	s.Do("POST /v1/leases/complete", Object{"lease_token": child.Text("lease_token")}).Want(200)
	page := l.Call("journal/read", Object{"wait_seconds": 60}).Want(200)
	Equal(t, page.Each("entries", "kind"), []string{"part", "part", "part", "value"})
	Equal(t, page.Each("entries", "value.error.code"), []string{"", "not_found", "not_found", ""})
}

func TestUndoStepsGetAStatedTimeAndOutlastACancel(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	l.Append(Object{"kind": "undo"}).Want(200)
	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	Equal(t, l.Call("release", Object{}).Want(200).Text("status"), "queued")
	l = s.LeaseWithJournal("manual")
	Equal(t, []string{l.Raw("journal.undoing"), l.Call("heartbeat", Object{}).Raw("cancel_requested")}, []string{"true", "false"})
	s.Reschedule(id, `undo_until = now(), lease_expires_at = now()`)
	s.Ended(id, "cancelled")
	Contains(t, s.Do("GET /v1/runs/"+id+"/history", nil).Raw("items"), "before all its undo steps have run: they were not done in 10m0s")
}

func TestJournaledRunIsKeptFromOlderWorkersAndServers(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	l.Call("release", Object{}).Want(200)
	plain := s.Start("manual", nil)
	Equal(t, s.Lease("manual").Text("run_id"), plain)
	Equal(t, s.Do("POST /v1/leases", Object{"handler": "manual", "wait_seconds": 1}).Status, 204)
	l = s.LeaseWithJournal("manual")
	Equal(t, []string{l.Text("run_id"), l.Raw("attempt")}, []string{id, "1"})

	// Release 0.1.0 connects as this does, with no application_name.
	old, err := pgx.Connect(t.Context(), s.Settings.DatabaseURL)
	Check(t, err)
	_, err = old.Exec(t.Context(), `UPDATE runs SET status = 'queued' WHERE id = $1`, id)
	Contains(t, fmt.Sprint(err), "upgrade this process")
	_, err = s.DB.Exec(t.Context(), `DELETE FROM features`)
	Check(t, err)
	upgraded := s.Frontend()
	acquire := func() Response { return upgraded.Do("POST /v1/leases", Object{"handler": "manual", "journal": true}) }
	acquire().Refused(503, "unavailable", "1 connections of release 0.1.0")
	Check(t, old.Close(t.Context()))
	Eventually(t, "the journal is on", func() bool { return acquire().Status == 204 })
}
