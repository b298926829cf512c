package canonical_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func email(owner string, members ...any) Object {
	return with(Object{"name": "email", "value": "a@example.com", "owner": owner}, members...)
}

func TestRefusedTransactionLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	first := Object{"documents": []Object{doc("m", "data", 1)}, "fences": []Object{email("m")}}
	receipt := s.call("transactions", first, "Idempotency-Key", "used").Want(200)
	before := s.export()

	// Each has changes that sort before and after the one that is refused.
	attempt := func(document, fence Object) Object {
		return Object{
			"documents": []Object{doc("z", "data", 1, "indexes", Object{"n": 1}), document, doc("a", "data", 1)},
			"fences":    []Object{{"name": "a", "value": "v", "owner": "a"}, fence},
			"outbox":    []Object{{"topic": "t", "key": "k", "payload": 1}},
		}
	}
	good := doc("m", "data", 2, "if_revision", 1)
	for _, c := range []struct {
		body           Object
		status         int
		code, location string
	}{
		{attempt(doc("m", "data", 2, "if_revision", 2), email("m")), 412, "precondition_failed", "documents[1].if_revision"},
		{attempt(doc("m", "delete", true, "if_revision", 7), email("m")), 412, "precondition_failed", "documents[1].if_revision"},
		{attempt(doc("new", "data", 2, "if_revision", 1), email("m")), 412, "precondition_failed", "documents[1].if_revision"},
		{attempt(doc("m", "data", 2, "if_absent", true), email("m")), 412, "precondition_failed", "documents[1].if_absent"},
		{attempt(good, email("other")), 409, "fence_held", "fences[1]"},
		{attempt(good, email("other", "release", true)), 409, "fence_held", "fences[1]"},
	} {
		r := s.call("transactions", c.body, "Idempotency-Key", "fresh")
		r.Refused(c.status, c.code, c.location)
		Equal(t, r.Text("errors.0.location"), c.location)
	}
	s.call("transactions", attempt(good, email("m")), "Idempotency-Key", "used").Refused(409, "idempotency_conflict")
	again := s.call("transactions", first, "Idempotency-Key", "used").Want(200)
	Equal(t, again.Raw(""), receipt.Raw(""))
	Equal(t, again.Header.Get("Idempotent-Replayed"), "true")
	Equal(t, s.export(), before)
	Equal(t, s.call("documents/query", Object{"equals": Object{"n": 1}}).Raw("items"), "[]")

	done := s.call("transactions", attempt(good, email("m")), "Idempotency-Key", "fresh").Want(200)
	Equal(t, done.Each("documents", "id"), []string{"z", "m", "a"})
	Equal(t, done.Each("documents", "revision"), []string{"1", "2", "1"})
	Equal(t, done.Text("actor.subject_id"), "admin")
}

func TestFenceHasOneOwnerUntilItIsReleased(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	fence := func(changes ...Object) Response { return s.call("transactions", Object{"fences": changes}) }
	statuses := make([]int, 16)
	var group errgroup.Group
	for i := range statuses {
		group.Go(func() error {
			r, err := s.try("transactions", Object{"fences": []Object{email(fmt.Sprint(i))}, "documents": []Object{doc(fmt.Sprint(i), "data", i)}})
			statuses[i] = r.Status
			return err
		})
	}
	Check(t, group.Wait())
	winner := fmt.Sprint(slices.Index(statuses, 200))
	Equal(t, slices.Sorted(slices.Values(statuses)), append([]int{200}, slices.Repeat([]int{409}, 15)...))
	Equal(t, s.call("documents/query", nil).Each("items", "id"), []string{winner})

	fence(email(winner)).Want(200)
	s.in("other").call("transactions", Object{"fences": []Object{email("x")}}).Want(200)
	fence(email(winner, "release", true), email("heir")).Want(200)
	fence(email(winner)).Refused(409, "fence_held", `"heir"`)
	fence(email("heir", "release", true)).Want(200)
	fence(email("heir", "release", true)).Want(200)
	fence(email("anyone")).Want(200)
}

func TestOppositeOrdersNeverDeadlock(t *testing.T) {
	t.Parallel()
	const clients, rounds, names = 8, 12, 6
	stack := New(t)
	frontends := []store{{stack.Client, "default"}, {stack.Frontend(), "default"}}
	var group errgroup.Group
	for client := range clients {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(1, uint64(client)))
			for range rounds {
				// Locks of one kind would hide the order of the next, so each kind also goes alone.
				parts := map[string][]Object{}
				for _, n := range random.Perm(names) {
					name := fmt.Sprint(n)
					parts["documents"] = append(parts["documents"], doc(name, "data", client, "indexes", Object{"by": client}))
					parts["fences"] = append(parts["fences"], Object{"name": "f", "value": name, "owner": "o", "release": random.IntN(2) == 0})
					parts["outbox"] = append(parts["outbox"], Object{"topic": "t", "key": name, "payload": 0})
				}
				for _, body := range []any{parts, Object{"fences": parts["fences"]}, Object{"outbox": parts["outbox"]}} {
					if r, err := frontends[client%2].try("transactions", body); err != nil || r.Status != 200 {
						return fmt.Errorf("%d %s: %w", r.Status, r.Body, err)
					}
				}
			}
			return nil
		})
	}
	Check(t, group.Wait())
	Equal(t, frontends[0].call("documents/query", nil).Each("items", "revision"), slices.Repeat([]string{fmt.Sprint(clients * rounds)}, names))
}

func TestDeletedIDCannotBeTakenForNew(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.call("documents/read", doc("a")).Refused(404, "not_found")
	s.write(doc("a", "data", "first", "if_absent", true, "indexes", Object{"n": 1})).Want(200)
	first := s.call("documents/read", doc("a")).Want(200)
	s.write(doc("a", "delete", true, "if_revision", 1)).Want(200)
	s.call("documents/read", doc("a")).Refused(404, "not_found", "revision 2 deleted")
	Equal(t, s.call("documents/query", nil).Raw("items"), "[]")
	Equal(t, s.call("documents/query", Object{"equals": Object{"n": 1}}).Raw("items"), "[]")

	s.write(doc("a", "data", "stale", "if_absent", true)).Refused(412, "precondition_failed")
	s.write(doc("a", "data", "stale", "if_revision", 1)).Refused(412, "precondition_failed", "is 2, not 1")
	s.write(doc("a", "data", "again", "if_revision", 2)).Want(200)

	Equal(t, s.call("documents/read", doc("a", "revision", 1)).Raw(""), first.Raw(""))
	Equal(t, s.call("documents/read", doc("a", "revision", 2)).Raw("deleted"), "true")
	Equal(t, s.call("documents/read", doc("a")).Text("created_at"), first.Text("updated_at"))
	s.call("documents/read", doc("a", "revision", 4)).Refused(404, "not_found", "revision 3 is the latest")
	type revision struct{ Data any }
	Equal(t, all[revision](s, "documents/revisions", doc("a", "limit", 2)), []revision{{"first"}, {nil}, {"again"}})
	Equal(t, all[revision](s, "documents/revisions", doc("a", "limit", 1, "order", "desc")), []revision{{"again"}, {nil}, {"first"}})
}

func TestDocumentsComeBackAsTheyWereSpelled(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	for i, data := range []string{`{"big":9007199254740993,"ten":10.0,"huge":1e400,"nul":"\u0000","z":"🙂","a":[]}`, `null`, `false`, `""`} {
		id := fmt.Sprint("../a/%2F'é", i)
		s.call("transactions", Object{
			"documents": []Object{doc(id, "data", raw(data), "indexes", raw(`{"n":1.50,"s":"\u0000"}`))},
			"outbox":    []Object{{"topic": "t", "key": id, "payload": raw(data)}},
		}).Want(200)
		copied := s.in(fmt.Sprint("copy", i))
		copied.call("restore", s.export()).Want(200)
		for _, s := range []store{s, copied} {
			read := s.call("documents/read", doc(id)).Want(200)
			Equal(t, []string{read.Raw("data"), read.Raw("indexes"), read.Raw("deleted")}, []string{data, `{"n":1.50,"s":"\u0000"}`, "false"})
			Equal(t, s.call("outbox/query", Object{"key": id}).Raw("items.0.payload"), data)
		}
	}
}

func TestIndexesAreAnsweredAndExportedInOneOrder(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.call("transactions", Object{"documents": []Object{doc("a", "data", 1, "indexes", raw(`{"e":5,"d":4,"c":3,"b":2,"a":1}`))}}).Want(200)
	const sorted = `{"a":1,"b":2,"c":3,"d":4,"e":5}`
	Equal(t, s.call("documents/read", doc("a")).Raw("indexes"), sorted)
	Equal(t, strings.Contains(s.export(), sorted), true)
}

func TestBadRequestsNameTheField(t *testing.T) {
	t.Parallel()
	s := store{New(t, func(s *server.Settings) { s.Limits.DocumentBytes, s.Limits.EventBytes = 50, 50 }).Client, "default"}
	long := strings.Repeat("x", 1025)
	indexed := func(name string, value any) Object { return doc("a", "data", 1, "indexes", Object{name: value}) }
	for location, document := range map[string]Object{
		"data":        doc("a"),
		"delete":      doc("a", "data", 1, "delete", true),
		"if_absent":   doc("a", "data", 1, "if_absent", true, "if_revision", 1),
		"if_revision": doc("a", "data", 1, "if_revision", 0),
		"id":          doc("a\x00", "data", 1),
		"actor":       doc("a", "data", 1, "actor", "someone"),
		"indexes":     indexed("", 1),
		"indexes.o":   indexed("o", Object{}),
		"indexes.l":   indexed("l", long),
		"indexes.e":   indexed("e", raw("1e99999999999")),
	} {
		s.write(document).Refused(400, "invalid_request", "documents[0]."+location+":")
	}
	s.call("transactions", nil).Refused(400, "invalid_request", "at least one")
	s.write(doc("a", "data", 1), doc("b", "data", 1), doc("a", "delete", true)).Refused(400, "invalid_request", "documents[2]", "documents[0]")
	s.write(slices.Repeat([]Object{doc("a", "data", 1)}, 101)...).Refused(400, "invalid_request", "more than 100")
	s.write(doc("a", "data", long)).Refused(413, "too_large", "documents[0].data")
	s.call("transactions", Object{"outbox": []Object{{"topic": "t", "key": "k", "payload": long}}}).Refused(413, "too_large", "outbox[0].payload")
	s.call("documents/query", Object{"range": Object{"index": "n", "gt": 1, "lt": "z"}}).Refused(400, "invalid_request", "range.lt")
	s.call("documents/query", Object{"equals": Object{"n": nil}}).Refused(400, "invalid_request", "equals.n")
	s.call("documents/query", Object{"cursor": "e30"}).Refused(400, "invalid_request", "cursor")
	s.call("outbox/query", Object{"cursor": "e30"}).Refused(400, "invalid_request", "cursor")
	Equal(t, strings.Count(s.export(), "\n"), 2)
}

func TestLongestNamesFitTheIndexes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	text := func(n int) string { // Postgres would compress a text that repeats.
		b := make([]byte, n)
		for i := range b {
			b[i] = byte('!' + random.IntN(90))
		}
		return string(b)
	}
	name := strings.Repeat("n", 48)
	s := store{New(t).As(name, "admin", "*"), name}
	index := text(64)
	for range 2 {
		s.call("transactions", Object{
			"documents": []Object{{"type": text(128), "id": text(1024), "data": 1, "indexes": Object{index: text(1024)}}},
			"fences":    []Object{{"name": text(128), "value": text(1024), "owner": text(1024)}},
			"outbox":    []Object{{"topic": text(128), "key": text(1024), "payload": 1}},
		}).Want(200)
	}
	Equal(t, len(all[raw](s, "documents/query", Object{"range": Object{"index": index}, "limit": 1})), 2)
}

func TestStoresAreKeptApartAndEachRouteNeedsItsCapability(t *testing.T) {
	t.Parallel()
	stack := New(t)
	s := store{stack.Client, "default"}
	s.write(doc("a", "data", 1, "indexes", Object{"n": 1})).Want(200)
	s.publish(1, "k")
	lease := held(s.lease(60))
	for _, other := range []store{s.in("other"), {stack.As("rival", "admin", "*"), "default"}} {
		other.call("documents/read", doc("a")).Want(404)
		other.call("outbox/ack", lease).Want(404)
		other.call("outbox/replay", Object{"id": lease["id"]}).Want(404)
		Equal(t, other.call("documents/query", Object{"equals": Object{"n": 1}}).Raw("items"), "[]")
		Equal(t, other.call("outbox/query", nil).Raw("items"), "[]")
		Equal(t, strings.Count(other.export(), "\n"), 2)
		Equal(t, other.publish(1, "k"), other.lease(60).Each("items", "id"))
	}

	bodies := map[string]any{
		"transactions": Object{"documents": []Object{doc("b", "data", 1)}}, "documents/read": doc("a"), "documents/query": nil, "documents/revisions": doc("a"),
		"outbox/lease": Object{"topic": "t"}, "outbox/renew": lease, "outbox/ack": lease, "outbox/nack": lease,
		"outbox/replay": Object{"id": lease["id"]}, "outbox/query": nil, "export": nil, "restore": "",
	}
	for capability, allowed := range map[string]string{
		"canonical_read":     "documents/read documents/query documents/revisions outbox/query",
		"canonical_write":    "transactions",
		"canonical_dispatch": "outbox/lease outbox/renew outbox/ack outbox/nack outbox/replay outbox/query",
		"canonical_admin":    "export restore outbox/replay outbox/query",
	} {
		limited := store{stack.As("acme", "limited", capability+":default"), "default"}
		for path, body := range bodies {
			if status := limited.call(path, body).Status; (status != 403) != slices.Contains(strings.Fields(allowed), path) {
				t.Errorf("%s got %d from %s", capability, status, path)
			}
			limited.in("other").call(path, body).Want(403)
		}
	}
}

func TestToolsAreOffUnlessAllowed(t *testing.T) {
	t.Parallel()
	agent := func(allow ...string) Client {
		s := New(t, func(s *server.Settings) { s.MCPAllow = allow })
		return s.As("acme", "agent", "canonical_read", "canonical_write", "canonical_dispatch", "canonical_admin")
	}
	closed, open := agent(), agent("canonical")
	listed := func(c Client) int { return len(c.MCP("tools/list", nil).Each("result.tools", "name")) }
	Equal(t, listed(open)-listed(closed), 10)
	Contains(t, closed.Tool("tenure_get_document_v1", doc("a")).Text("error.message"), "unknown tool")
	open.Tool("tenure_commit_transaction_v1", Object{"documents": []Object{doc("a", "data", raw("10.0"))}}).Want(200)
	Equal(t, open.Tool("tenure_get_document_v1", doc("a")).Raw("result.structuredContent.data"), "10.0")
}
