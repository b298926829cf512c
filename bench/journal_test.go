package bench

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
)

const journalWorkers = "bench/testdata/journal"

var goJournalWorker = sync.OnceValues(func() (string, error) { return Build(journalWorkers) })

// inEachLanguage gives a benchmark the function that starts a worker against a URL.
func inEachLanguage(b *testing.B, measure func(b *testing.B, s *Stack, start func(url string) *Process)) {
	for _, language := range []string{"go", "python", "typescript"} {
		b.Run(language, func(b *testing.B) {
			s := NewWorking(b)
			measure(b, s, func(url string) *Process {
				worker := Spawn(b, journalWorker(b, language, []string{"TENURE_URL=" + url, "TENURE_API_KEY=" + s.Key}))
				worker.Await("gather") // The last handler to be registered.
				return worker
			})
		})
	}
}

func journalWorker(b *testing.B, language string, env []string) *exec.Cmd {
	switch language {
	case "python":
		return Python(b, env, Root(journalWorkers, "worker.py"))
	case "typescript":
		NodeProject(b, journalWorkers)
		return Node(b, env, filepath.Join(journalWorkers, "worker.mjs"))
	}
	binary, err := goJournalWorker()
	Check(b, err)
	return Command(env, binary)
}

// untilAsked returns the key of a run's question once the run has let go of its worker, or "" if it has succeeded.
func untilAsked(c Client, id string) string {
	for {
		switch run := c.Do("GET /v1/runs/"+id+"?until=question&wait_seconds=60", nil).Want(200); {
		case run.Text("status") == "waiting":
			return run.Text("waiting.0.key")
		case run.Raw("ended_at") != "null":
			Equal(c.T, run.Text("status"), "succeeded")
			return ""
		}
	}
}

func goOn(c Client, id, key string) {
	c.Do("POST /v1/runs/"+id+"/answers", Object{"question_id": key, "action": "accept", "payload": Object{"ok": true}}).Want(202)
}

type countedBody struct {
	io.ReadCloser
	bytes *atomic.Int64
}

func (c countedBody) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

// Every tenth step is followed by a question, which ends the lease. The baseline is what the run stored.
func BenchmarkJournalBytesFetched(b *testing.B) {
	for _, steps := range []int{600, 6000} {
		b.Run(fmt.Sprint(steps), func(b *testing.B) {
			inEachLanguage(b, func(b *testing.B, s *Stack, start func(string) *Process) {
				var fetched atomic.Int64
				target, err := url.Parse(s.URL)
				Check(b, err)
				proxy := httputil.NewSingleHostReverseProxy(target)
				proxy.ErrorLog, proxy.ModifyResponse = log.New(io.Discard, "", 0), func(r *http.Response) error {
					r.Body = countedBody{r.Body, &fetched}
					return nil
				}
				counting := httptest.NewServer(proxy)
				b.Cleanup(counting.Close)
				start(counting.URL)
				id := s.Start("agent", Object{"steps": steps, "size": 10_000, "every": 10})
				for key := untilAsked(s.Client, id); key != ""; key = untilAsked(s.Client, id) {
					goOn(s.Client, id, key)
				}
				var stored, leases float64
				Check(b, s.DB.QueryRow(b.Context(), `SELECT sum(size), (SELECT count(*) FROM run_leases) FROM run_checkpoints`).Scan(&stored, &leases))
				report(b, map[string]float64{"stored-MB": stored / 1e6, "fetched-MB": float64(fetched.Load()) / 1e6, "ratio": float64(fetched.Load()) / stored, "leases": leases})
			})
		})
	}
}

// A worker that has never seen the run replays it. The baseline is the time that doing its steps took.
func BenchmarkJournalColdResume(b *testing.B) {
	const steps = 20_000
	inEachLanguage(b, func(b *testing.B, s *Stack, start func(string) *Process) {
		first, began := start(s.URL), time.Now()
		id := s.Start("agent", Object{"steps": steps, "size": 500, "every": steps})
		key, doing := untilAsked(s.Client, id), time.Since(began)
		first.Kill()
		start(s.URL)
		// Until they time out, the first worker's polls are ahead of this one's in Temporal.
		for range 8 {
			s.Ended(s.Start("agent", Object{"steps": 0, "size": 0, "every": 1}), "succeeded")
		}
		began = time.Now()
		goOn(s.Client, id, key)
		s.Ended(id, "succeeded")
		resuming := time.Since(began)
		report(b, map[string]float64{"doing-s": doing.Seconds(), "resuming-s": resuming.Seconds(), "ratio": resuming.Seconds() / doing.Seconds()})
	})
}

// The baseline is a tenth as many children. A run counts once Temporal has caught up with it.
func BenchmarkJournalChildren(b *testing.B) {
	for _, handler := range []string{"fan_out", "gather"} {
		b.Run(handler, func(b *testing.B) {
			inEachLanguage(b, func(b *testing.B, s *Stack, start func(string) *Process) {
				start(s.URL)
				caughtUp := awaitTemporal(s)
				run := func(children int) (seconds, leases float64) {
					began, id := time.Now(), s.Start(handler, children)
					for s.Do("GET /v1/runs/"+id+"?wait_seconds=60", nil).Raw("ended_at") == "null" {
						b.Log("the children are still running")
					}
					Equal(b, s.Ended(id, "succeeded").Raw("result"), fmt.Sprint(children))
					Check(b, s.DB.QueryRow(b.Context(), `SELECT count(*) FROM run_leases WHERE run_id = $1`, id).Scan(&leases))
					caughtUp()
					return time.Since(began).Seconds(), leases
				}
				run(100) // To warm up.
				before, _ := run(100)
				thousand, leases := run(1000)
				after, _ := run(100)
				hundred := (before + after) / 2
				report(b, map[string]float64{"100-s": hundred, "1000-s": thousand, "ratio": thousand / hundred, "parent-leases": leases})
			})
		})
	}
}
