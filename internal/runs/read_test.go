package runs_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

func TestWaitingForARunAnswersFromAnyInstance(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	other := s.Frontend()
	id := s.Start("approval", Object{"message": "?"})
	Equal(t, other.Do("GET /v1/runs/"+id+"?wait_seconds=60&until=question", nil).Text("waiting.0.key"), "approve")
	Equal(t, other.Do("GET /v1/runs/"+id+"?wait_seconds=0.1", nil).Want(200).Text("status"), "waiting")
	ended := make(chan Response)
	go func() {
		response, _ := other.Try("GET /v1/runs/"+id+"?wait_seconds=60", nil)
		ended <- response
	}()
	answer(s.Client, id, "approve", Object{"approved": true}).Want(202)
	Equal(t, Receive(t, ended).Raw("result"), `{"approved":true}`)
}

// streamed returns the ids of a history's events, up to the line that holds until.
func streamed(c Client, id, last, until string) (ids []string) {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), time.Minute)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+"/v1/runs/"+id+"/history", nil)
	request.Header = http.Header{"Authorization": {"Bearer " + c.Key}, "Accept": {"text/event-stream"}, "Last-Event-Id": {last}}
	response, err := http.DefaultClient.Do(request)
	Check(c.T, err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if seq, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
			ids = append(ids, seq)
		} else if strings.Contains(lines.Text(), until) {
			return ids
		}
	}
	c.T.Fatalf("the stream ended before %q", until)
	return nil
}

func TestHistoryIsPagedAndResumesOnAnotherInstance(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	id := s.Start("approval", Object{"message": "?"})
	Equal(t, streamed(s.Client, id, "", "suspended"), []string{"1", "2", "3"})
	answer(s.As("acme", "approver", "run_answer"), id, "approve", Object{"approved": true}).Want(202)
	Equal(t, streamed(s.Frontend(), id, "3", "event: end"), []string{"4", "5", "6", "7", "8"})
	Equal(t, s.History(id), "created attempt_started suspended answer wait_ended resumed attempt_started ended")

	first := s.Do("GET /v1/runs/"+id+"/history?limit=3", nil)
	second := s.Do("GET /v1/runs/"+id+"/history?limit=5&cursor="+first.Text("next_cursor"), nil)
	Equal(t, second.Text("items.0.actor.subject_id"), "approver")
	Equal(t, second.Raw("next_cursor"), "null")
	s.Do("GET /v1/runs/"+id+"/history", nil, "Accept", "text/event-stream", "Last-Event-ID", "x").Refused(400, "invalid_request", "Last-Event-ID")

	Equal(t, s.Ended(s.Start("countdown", Object{"steps": 3}), "succeeded").Raw("progress"), `{"fraction":1,"message":"step 3 of 3"}`)
}

func TestLargeCheckpointsAreReadWhenNeeded(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	s.Start("manual", nil)
	token, large := s.Lease("manual").Text("lease_token"), strings.Repeat("x", 3<<20)
	for key, value := range map[string]string{"small": "x", "large": large} {
		s.Do("POST /v1/leases/checkpoint", Object{"lease_token": token, "key": key, "value": value}).Want(200)
	}
	s.Do("POST /v1/leases/release", Object{"lease_token": token}).Want(200)
	again := s.Lease("manual")
	Equal(t, again.Raw("checkpoints")+again.Raw("large_checkpoints"), `{"small":"x"}["large"]`)
	Equal(t, s.Do("POST /v1/leases/checkpoint/read", Object{"lease_token": again.Text("lease_token"), "key": "large"}).Want(200).Text("value") == large, true)
}

func TestLargeStepsAreListedInShortPages(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	var calls atomic.Int32
	s.Serve(tenure.NewHandler("hoard", tenure.Options{}, func(ctx *tenure.Context, _ any) (total int, err error) {
		for i := range 4 {
			text, err := tenure.Step(ctx, fmt.Sprint(i), func(context.Context) (string, error) {
				calls.Add(1)
				return strings.Repeat("x", 3<<20), nil
			})
			if total += len(text); err != nil {
				return 0, err
			}
		}
		return total, tenure.Sleep(ctx, "nap", 0)
	}))
	id := s.Start("hoard", nil)
	Equal(t, s.Ended(id, "succeeded").Raw("result"), fmt.Sprint(12<<20))
	Equal(t, calls.Load(), 4)
	page := s.Do("GET /v1/runs/"+id+"/checkpoints", nil)
	Equal(t, page.Each("items", "key"), []string{"0", "1", "2"})
	Equal(t, s.Do("GET /v1/runs/"+id+"/checkpoints?cursor="+page.Text("next_cursor"), nil).Each("items", "key"), []string{"3", "nap"})
}

func TestIdleFollowersShareTheirQueries(t *testing.T) {
	t.Parallel()
	link := NewPostgresLink(t)
	s := New(t, link.Use)
	const followers = 50
	for range followers {
		_, err := follow(s.Client, s.Start("echo", nil), "history").Read(make([]byte, 1))
		Check(t, err)
	}
	Eventually(t, "a second passes with fewer queries than half the followers", func() bool {
		before := link.Trips()
		time.Sleep(time.Second)
		return link.Trips()-before < followers/2
	})
}

func TestProgressAddsEverFewerHistoryEntries(t *testing.T) {
	t.Parallel()
	s, id, held := journaled(t)
	began := time.Now()
	for i := 1; i <= 100; i++ {
		held.Call("heartbeat", Object{"progress": Object{"message": fmt.Sprint(i)}}).Want(200)
	}
	Equal(t, s.Run(id).Text("progress.message"), "100")
	entries := strings.Count(s.History(id), "progress")
	Equal(t, entries >= 32 && entries <= 32+int(time.Since(began).Seconds()), true)
}
