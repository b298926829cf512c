package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

var (
	seed       = flag.Uint64("seed", 1, "decides the workload and the order of the faults")
	faultCount = flag.Int("faults", 7, "how many faults to inflict: 21 is one of each kind on each process")
	operations = flag.Int64("operations", 200, "how many writes must be acknowledged at least")
)

// TestMain doubles as the Go worker.
func TestMain(m *testing.M) {
	if journal := os.Getenv("CHAOS_JOURNAL"); journal != "" {
		if err := work(journal); err != nil {
			panic(err)
		}
		return
	}
	Main(m)
}

func TestNothingAcknowledgedIsLostOrDoneTwiceUnderFaults(t *testing.T) {
	postgres, temporal := OwnPostgres(t), OwnTemporal(t)
	s := New(t, func(s *server.Settings) {
		s.DatabaseURL, s.Temporal.Address = postgres.URL("postgres"), temporal.Address()
	})
	addresses := []string{FreeAddress(t), FreeAddress(t)}
	c := &acknowledgements{Client: s.At(RoundRobin(t, "", addresses...)), runs: map[string]run{}, receipts: map[string]string{}, transactions: map[string]string{}}
	journal := filepath.Join(t.TempDir(), "journal")
	Check(t, os.WriteFile(journal, nil, 0o600))

	frontend := func(address string) func() *Process {
		return func() *Process {
			// The two workers derive different schemas for their one handler.
			p, _ := s.ServeProcess(address, "--replace-handlers")
			return p
		}
	}
	env := []string{"TENURE_URL=" + c.URL, "TENURE_API_KEY=" + c.Key, "CHAOS_JOURNAL=" + journal}
	serving := func(p *Process) *Process {
		p.Await("serving")
		return p
	}
	victims := []victim{
		program("frontend a", frontend(addresses[0])),
		program("frontend b", frontend(addresses[1])),
		program("tenure worker", func() *Process { return s.WorkerProcess() }),
		program("Go worker", func() *Process { return serving(Spawn(t, Command(env, os.Args[0]))) }),
		program("Python worker", func() *Process {
			return serving(Spawn(t, Python(t, env, Root("internal/test/chaos/testdata/worker.py"))))
		}),
		store(t, "Postgres", &postgres.Process),
		store(t, "Temporal", &temporal.Process),
	}
	propose(c.Client)

	var calm atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	defer calm.Store(true)
	for client := range uint64(8) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(*seed, client))
			for n := 0; n < 20_000 && !t.Failed() && (!calm.Load() || c.acknowledged.Load() < *operations); n++ {
				c.act(random, fmt.Sprint(client, "-", n))
				time.Sleep(300 * time.Millisecond)
			}
		})
	}

	// In each round every process gets one fault, and in three rounds one of each kind.
	random := rand.New(rand.NewPCG(*seed, 99))
	firstKind, order := random.Perm(len(victims)), []int(nil)
	for n := 0; n < *faultCount && !t.Failed(); n++ {
		round, turn := n/len(victims), n%len(victims)
		if turn == 0 {
			order = random.Perm(len(victims))
		}
		time.Sleep(time.Duration(1000+random.IntN(1500)) * time.Millisecond)
		v, fault := victims[order[turn]], faults[(firstKind[order[turn]]+round)%len(faults)]
		t.Logf("fault %d, after %d writes: %s %s", n+1, c.acknowledged.Load(), fault.name, v.name)
		if v.name == "Go worker" || v.name == "Python worker" {
			awaitStep(journal, v.pid())
		}
		fault.inflict(v)
	}
	calm.Store(true)
	clients.Wait()
	if t.Failed() {
		return
	}

	t.Logf("%d faults and %d acknowledged writes, with %d admissions and %d transactions", *faultCount, c.acknowledged.Load(), len(c.receipts), len(c.transactions))
	c.Client = s.Frontend() // A new one, whose connections no fault has broken.
	c.checkRuns(t, journal)
	c.checkLedger(t)
	c.checkCanonicalStore(t)
}
