package runs_test

import (
	"io"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// tokenFor returns a client that holds a new token for a run.
func tokenFor(maker Client, id string, can ...string) Client {
	maker.T.Helper()
	return maker.With(maker.Do("POST /v1/runs/"+id+"/tokens", Object{"can": can}).Want(201).Text("secret"))
}

func TestFollowingTokenSeesWhatAPageNeedsAndNothingPrivate(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600}).Want(200)
	id := s.Do("POST /v1/runs", Object{"handler": "manual", "input": "secret", "key": "secret", "tags": []string{"secret"}}).Want(202).Text("id")
	l := s.LeaseWithJournal("manual")
	question := func(key string, othersOnly bool) Object {
		return wait(Object{"key": key, "question": Object{"message": "Go on?", "schema": Object{"type": "object", "properties": Object{}}, "others_only": othersOnly}})
	}
	l.Append(
		chunk(1, "", "hello"), Object{"kind": "usage", "number": 2, "usage": Object{"secret": 1}}, step("s", "secret"),
		wait(Object{"key": "w", "event": "secret"}), question("mine", false), question("theirs", true)).Want(200)
	page, blind := tokenFor(s.Client, id, "follow", "answer"), tokenFor(s.Client, id, "cancel")
	run := page.Run(id)
	Equal(t, run.Each("waiting", "key"), []string{"mine", "theirs"})
	Equal(t, strings.Contains(string(run.Body), "secret"), false)
	Equal(t, page.Stream(id), []string{`text - "hello"`})

	// A token speaks for its maker.
	answer(page, id, "theirs", Object{}).Refused(403, "forbidden", "others only")
	Equal(t, answer(page, id, "mine", Object{}).Want(202).Text("actor.subject_id"), "admin")
	answer(tokenFor(s.As("acme", "bob", "run_answer"), id, "answer"), id, "theirs", Object{}).Want(202)

	l.Call("complete", Object{"result": "the result"}).Want(200)
	Equal(t, page.Run(id).Text("result"), "the result")
	Equal(t, blind.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202).Raw("result"), "null")

	inURL := "GET /v1/runs/" + id + "/stream?access_token="
	Contains(t, events(s.With("").Do(inURL+page.Key, nil)), "hello")
	s.With("").Do(inURL+s.Key, nil).Refused(401, "unauthenticated", "only a run's token")
	s.With("").Do("GET /v1/runs/"+id+"?access_token="+page.Key, nil).Refused(401, "unauthenticated")
}

func TestTokenHoldsNoMoreThanItsMakerAndEndsWithIt(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Limits.RunTokens = 3 })
	id, maker := s.Start("echo", nil), s.As("acme", "ann", "run_read")
	route := "POST /v1/runs/" + id + "/tokens"
	maker.Do(route, Object{"can": []string{"follow", "cancel"}}).Refused(403, "forbidden", "run_cancel")
	s.As("acme", "bob", "run_read:default:another").Do(route, Object{"can": []string{"follow"}}).Refused(403, "forbidden")
	s.As("other", "admin", "*").Do(route, Object{"can": []string{"follow"}}).Refused(404, "not_found")
	s.Do(route, Object{"can": []string{"everything"}}).Refused(400, "invalid_request", "can[0]")

	page, lasting := tokenFor(maker, id, "follow"), tokenFor(s.Client, id, "follow")
	stream := follow(page, id, "stream")
	s.Revoke(maker)
	shown, _ := io.ReadAll(stream)
	Equal(t, strings.Contains(string(shown), "event: end"), false)
	page.Do("GET /v1/runs/"+id, nil).Refused(401, "unauthenticated")

	brief := s.With(s.Do(route, Object{"can": []string{"follow"}, "expires_in_seconds": 0.01}).Want(201).Text("secret"))
	Eventually(t, "the token expires", func() bool { return brief.Do("GET /v1/runs/"+id, nil).Status == 401 })
	lasting.Run(id)
	tokenFor(s.Client, id, "follow")
	s.Do(route, Object{"can": []string{"follow"}}).Refused(400, "invalid_request", "3 tokens")
}
