package runs_test

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func chunk(number int, step string, value any) Object {
	return Object{"kind": "chunk", "number": number, "key": step, "value": value}
}

// events returns the text of a stream of server-sent events, without its comments.
func events(r Response) string { return strings.ReplaceAll(string(r.Want(200).Body), ":\n\n", "") }

func TestStreamIsFollowedAndResumedOnAnyFrontend(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	other, route := s.Frontend(), "GET /v1/runs/"+id+"/stream"
	live := bufio.NewReader(follow(other, id, "stream"))
	records := []Object{
		chunk(1, "", "a\nb"), {"kind": "chunk", "number": 2, "key": "m", "stream": "data", "value": Object{"n": 9007199254740993}},
		{"kind": "reset", "number": 3, "key": "m"}, chunk(4, "m", nil),
	}
	l.Append(records[:2]...).Want(200)
	for line := ""; !strings.Contains(line, "9007199254740993"); {
		var err error
		line, err = live.ReadString('\n')
		Check(t, err)
	}
	l.Append(records...).Want(200) // The first two are repeats.
	s.Finish(l.Response)

	all := []string{
		"id: 1\nevent: chunk\ndata: " + `{"stream":"text","step":null,"data":"a\nb"}`,
		"id: 2\nevent: chunk\ndata: " + `{"stream":"data","step":"m","data":{"n":9007199254740993}}`,
		"id: 3\nevent: reset\ndata: " + `{"step":"m"}`,
		"id: 4\nevent: chunk\ndata: " + `{"stream":"text","step":"m","data":null}`,
		"event: end\ndata: " + `{"status":"succeeded","continued_as":null}`, "",
	}
	from := func(i int) string { return strings.Join(all[i:], "\n\n") }
	rest, err := io.ReadAll(live)
	Check(t, err)
	Contains(t, strings.ReplaceAll(string(rest), ":\n\n", ""), from(2))
	for i := range 5 {
		Equal(t, events(other.Do(route+"?after=1", nil, "Last-Event-ID", fmt.Sprint(i))), from(i))
		Equal(t, events(other.Do(fmt.Sprint(route, "?after=", i), nil)), from(i))
	}
	Equal(t, events(other.Do(route+"?stream=data", nil)), strings.Join([]string{all[1], all[2], from(4)}, "\n\n"))
	other.Do(route, nil, "Last-Event-ID", "x").Refused(400, "invalid_request", "Last-Event-ID")
	s.As("other", "admin", "*").Do(route, nil).Refused(404, "not_found")

	first := other.Do(route+"?limit=3", nil, "Accept", "application/json").Want(200)
	last := other.Do(route+"?cursor="+first.Text("next_cursor"), nil, "Accept", "application/json").Want(200)
	Equal(t, [][]string{first.Each("items", "event"), last.Each("items", "id")}, [][]string{{"chunk", "chunk", "reset"}, {"4"}})
	l.Append(chunk(5, "m", "late")).Refused(409, "lease_lost")
}

func TestStreamsAndUsageAreLimitedAndPrunedWithTheirRun(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t, func(s *server.Settings) { s.Limits.ChunkBytes, s.Limits.StreamBytes = 40_000, 130_000 })
	large := strings.Repeat("x", 39_000)
	l.Append(chunk(1, "m", large+large)).Refused(413, "too_large", "records[0].value", "40000")
	l.Append(Object{"kind": "chunk", "value": 1}).Refused(400, "invalid_request", "records[0].number")
	l.Append(chunk(1, "m", large), chunk(2, "m", large), chunk(3, "", large)).Want(200)
	l.Append(chunk(4, "m", "fits"), chunk(5, "m", large)).Refused(413, "too_large", "streams", "130000")
	Equal(t, len(s.Stream(id)), 3)

	usage := func(number int, amounts Object) Response {
		return l.Append(Object{"kind": "usage", "number": number, "key": "m", "usage": amounts})
	}
	many := Object{}
	for i := range 100 {
		many[fmt.Sprint("name", i)] = i
	}
	usage(6, many).Want(200)
	usage(7, Object{"name1": 5, "another": 1}).Refused(400, "invalid_request", "100 names")
	usage(7, Object{"nul\x00": 1}).Refused(400, "invalid_request", "records[0].usage")
	usage(7, Object{"name1": 1e16}).Refused(400, "invalid_request", "usage.name1")
	Equal(t, s.Run(id).Raw("usage.name1"), "1")

	s.Finish(l.Response)
	Eventually(t, "the run is pruned", func() bool {
		s.Do("POST /v1/maintenance/prune", Object{"kinds": []string{"runs"}, "older_than_seconds": 0, "dry_run": false}).Want(200)
		return s.Do("GET /v1/runs/"+id, nil).Status == 404
	})
	Equal(t, count(s, `SELECT (SELECT count(*) FROM run_chunks) + (SELECT count(*) FROM run_usage) + (SELECT count(*) FROM run_writes)`), 0)
}

func TestIdleReadersMakeNoQueriesOfTheirOwn(t *testing.T) {
	t.Parallel()
	link := NewPostgresLink(t)
	s := New(t, link.Use)
	const readers = 200
	for i := range readers {
		id := s.Start("echo", i)
		follow(s.With(tokenFor(s.Client, id, "follow").Key), id, "stream")
	}
	// Whatever each reader did in a second would make more trips than this allows.
	Eventually(t, "a second passes with few trips to Postgres", func() bool {
		before := link.Trips()
		time.Sleep(time.Second)
		return link.Trips()-before < readers/4
	})
}
