package canonical_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestExportUnderWritesRestoresToAnEqualState(t *testing.T) {
	t.Parallel()
	s, elsewhere := newStore(t), newStore(t)
	b := openBank(s)
	stop := b.trade(t, 4)
	for i := range 8 {
		b.await(t, 10)
		export, copied := s.export(), elsewhere.in(fmt.Sprint("copy", i))
		receipt := copied.call("restore", export).Want(200)
		transfers := fmt.Sprint(len(audit(copied)))
		Equal(t, []string{receipt.Raw("documents"), receipt.Raw("events"), receipt.Raw("fences")}, []string{fmt.Sprint(accounts), transfers, transfers})
		Equal(t, copied.export(), export)
	}
	stop()
}

// sample has one of everything that an export can hold.
func sample(s store) (events []string) {
	s.write(doc("kept", "data", 1, "indexes", Object{"old": 1}), doc("gone", "data", 1, "indexes", Object{"n": 2})).Want(200)
	s.write(doc("kept", "data", 2, "indexes", Object{"n": 2}), doc("gone", "delete", true)).Want(200)
	s.call("transactions", Object{"fences": []Object{email("kept")}}).Want(200)
	events = s.publish(1, "k", "k", "k", "k")
	s.call("outbox/ack", held(s.lease(60))).Want(200)
	s.call("outbox/nack", with(held(s.lease(60)), "error", "why")).Want(200)
	return events
}

func TestRestoredStoreKeepsItsRulesAndHasNoLeases(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	events := sample(s)
	lease := held(s.lease(60))
	copied := s.in("copy")
	for range 2 {
		Equal(t, copied.call("restore", s.export(), "Idempotency-Key", "once").Want(200).Raw("revisions"), "4")
	}
	Equal(t, copied.states(), []string{"delivered", "dead", "pending", "pending"})
	copied.call("outbox/ack", lease).Refused(409, "lease_lost")
	for _, id := range events[2:] {
		next := copied.lease(60)
		Equal(t, [][]string{next.Each("items", "id"), next.Each("items", "attempts")}, [][]string{{id}, {"1"}})
		copied.call("outbox/ack", held(next)).Want(200)
	}
	s.call("outbox/ack", lease).Want(200)

	Equal(t, copied.call("documents/query", Object{"equals": Object{"n": 2}}).Each("items", "id"), []string{"kept"})
	Equal(t, copied.call("documents/query", Object{"equals": Object{"old": 1}}).Raw("items"), "[]")
	copied.write(doc("gone", "data", 3, "if_absent", true)).Want(412)
	copied.write(doc("kept", "data", 3, "if_revision", 2)).Want(200)
	copied.call("transactions", Object{"fences": []Object{email("other")}}).Refused(409, "fence_held")
}

func TestRestoreNeedsAnEmptyNamespace(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	sample(s)
	export := s.export()
	for namespace, first := range map[string]Object{
		"tombstone": {"documents": []Object{doc("x", "delete", true)}},
		"fence":     {"fences": []Object{email("x")}},
		"event":     {"outbox": []Object{{"topic": "t", "key": "k", "payload": 1}}},
	} {
		used := s.in(namespace)
		used.call("transactions", first).Want(200)
		before := used.export()
		used.call("restore", export).Refused(409, "namespace_not_empty")
		Equal(t, used.export(), before)
	}

	// Of two restores and a first write that race, the store shows one as having come first.
	for round := range 10 {
		target, statuses := s.in(fmt.Sprint("race", round)), make([]int, 3)
		var group errgroup.Group
		for i, path := range []string{"restore", "restore", "transactions"} {
			group.Go(func() error {
				r, err := target.try(path, map[string]any{"restore": export, "transactions": Object{"fences": []Object{email("rival")}}}[path])
				statuses[i] = r.Status
				return err
			})
		}
		Check(t, group.Wait())
		slices.Sort(statuses[:2])
		if statuses[2] == 200 {
			Equal(t, statuses, []int{409, 409, 200})
			continue
		}
		Equal(t, statuses[:2], []int{200, 409})
		Equal(t, statuses[2] == 409 || statuses[2] == 503, true)
		Equal(t, target.export(), export)
	}
}

func TestDamagedExportIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	sample(s)
	export, target := s.export(), s.in("target")
	empty := target.export()
	for at := len(export) - 1; at >= 0; at -= 13 {
		changed := []byte(export)
		changed[at] ^= 1
		target.call("restore", changed).Refused(400, "invalid_request")
		target.call("restore", export[:at]).Refused(400, "invalid_request")
	}
	lines := slices.Collect(strings.Lines(export))
	for i := range lines {
		target.call("restore", strings.Join(lines[:i], "")).Refused(400, "invalid_request")
	}
	target.call("restore", export+export).Refused(400, "invalid_request", "cut off or changed")
	target.call("restore", strings.ReplaceAll(export, "\n", "\r\n")).Refused(400, "invalid_request", "line ends")

	// These have the right digest.
	for message, body := range map[string][]string{
		"line 2: document.revision: is 2 where 1": {lines[2]},
		"line 3: document: is out of order":       {lines[3], lines[1]},
		"a fence or an event twice":               {lines[1], lines[6], lines[6]},
		"line 3: event.state":                     {lines[1], strings.Replace(lines[6], "delivered", "lost", 1)},
		"line 2: document.id: must not hold":      {strings.Replace(lines[1], "gone", `\u0000`, 1)},
		"line 2: body: must have one of":          {"{}\n"},
	} {
		text := lines[0] + strings.Join(body, "")
		target.call("restore", fmt.Sprintf("%s{\"sha256\":\"%x\"}\n", text, sha256.Sum256([]byte(text)))).Refused(400, "invalid_request", message)
	}
	Equal(t, target.export(), empty)
	target.call("restore", export).Want(200)
}

func TestExportOfVersionOneStillRestores(t *testing.T) {
	t.Parallel()
	export, err := os.ReadFile("testdata/export-v1.jsonl")
	Check(t, err)
	s := newStore(t)
	s.call("restore", export).Want(200)
	Equal(t, s.export(), string(export))
}
