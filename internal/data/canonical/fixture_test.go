package canonical_test

import (
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestMain(m *testing.M) { Main(m) }

const route = "POST /v1/canonical/"

// store calls the canonical routes in one namespace.
type store struct {
	Client
	namespace string
}

func newStore(t *testing.T) store { return store{New(t).Client, "default"} }

func (s store) in(namespace string) store { return store{s.Client, namespace} }

func (s store) try(path string, body any, headers ...string) (Response, error) {
	return s.Try(route+path+"?namespace="+s.namespace, body, headers...)
}

func (s store) call(path string, body any, headers ...string) Response {
	s.T.Helper()
	r, err := s.try(path, body, headers...)
	Check(s.T, err)
	return r
}

func (s store) write(documents ...Object) Response {
	s.T.Helper()
	return s.call("transactions", Object{"documents": documents})
}

// publish commits one event to the topic "t" for each key, with its place as the payload.
func (s store) publish(maxAttempts int, keys ...string) []string {
	s.T.Helper()
	var events []Object
	for i, key := range keys {
		events = append(events, Object{"topic": "t", "key": key, "payload": i, "max_attempts": maxAttempts})
	}
	return s.call("transactions", Object{"outbox": events}).Want(200).Each("outbox", "id")
}

func (s store) lease(seconds float64) Response {
	s.T.Helper()
	return s.call("outbox/lease", Object{"topic": "t", "lease_seconds": seconds}).Want(200)
}

// held names the first event of a lease.
func held(lease Response) Object {
	return Object{"id": lease.Text("items.0.id"), "lease_token": lease.Text("items.0.lease_token")}
}

func (s store) export() string {
	s.T.Helper()
	return string(s.call("export", nil).Want(200).Body)
}

// all follows a query's pages to the end.
func all[T any](s store, path string, query Object) (items []T) {
	s.T.Helper()
	for query = with(query); ; {
		page := s.call(path, query).Want(200)
		var some []T
		page.Decode("items", &some)
		if items = append(items, some...); page.Raw("next_cursor") == "null" {
			return items
		}
		query["cursor"] = page.Text("next_cursor")
	}
}

// with returns a copy of the object with more members, given as names and values in turn.
func with(o Object, members ...any) Object {
	out := Object{}
	for name, value := range o {
		out[name] = value
	}
	for i := 0; i < len(members); i += 2 {
		out[fmt.Sprint(members[i])] = members[i+1]
	}
	return out
}

func doc(id string, members ...any) Object { return with(Object{"type": "doc", "id": id}, members...) }

type raw = json.RawMessage
