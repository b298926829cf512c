package canonical_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// bank moves money between documents, and announces each move with an event.
type bank struct {
	frontends []store
	commits   atomic.Int64
	outages   atomic.Int64
	receipts  sync.Map // of transactions that were acknowledged, by id
}

const accounts, opening = 6, 1000

type account struct {
	ID             string
	Revision, Data int
}

type transfer struct {
	From, To string
	Amount   int
}

func openBank(frontends ...store) *bank {
	for i := range accounts {
		frontends[0].write(doc(fmt.Sprint(i), "data", opening, "indexes", Object{"balance": opening})).Want(200)
	}
	return &bank{frontends: frontends}
}

// sendUntilAnswered sends a request to the frontends in turn until one answers it.
func (b *bank) sendUntilAnswered(ctx context.Context, first int, path string, body any, headers ...string) (Response, error) {
	for attempt := first; ctx.Err() == nil; attempt++ {
		r, err := b.frontends[attempt%len(b.frontends)].try(path, body, headers...)
		if err == nil && r.Status != 503 {
			return r, nil
		}
		b.outages.Add(1)
		time.Sleep(10 * time.Millisecond)
	}
	return Response{}, ctx.Err()
}

// trade makes transfers from several clients until stop is called.
func (b *bank) trade(t *testing.T, clients int) (stop func()) {
	var stopping atomic.Bool
	group, ctx := errgroup.WithContext(t.Context())
	for client := range clients {
		group.Go(func() (err error) {
			random := rand.New(rand.NewPCG(7, uint64(client)))
			for n := 0; err == nil && !stopping.Load(); n++ {
				pair := random.Perm(accounts)
				err = b.move(ctx, client, fmt.Sprint(client, "-", n), transfer{fmt.Sprint(pair[0]), fmt.Sprint(pair[1]), 1 + random.IntN(9)})
			}
			return err
		})
	}
	stop = sync.OnceFunc(func() {
		stopping.Store(true)
		Check(t, group.Wait())
	})
	t.Cleanup(stop)
	return stop
}

func (b *bank) move(ctx context.Context, client int, key string, move transfer) error {
	var writes []Object
	for id, change := range map[string]int{move.From: -move.Amount, move.To: move.Amount} {
		var a account
		r, err := b.sendUntilAnswered(ctx, client, "documents/read", doc(id))
		if err = errors.Join(err, json.Unmarshal(r.Body, &a)); err != nil {
			return err
		}
		writes = append(writes, doc(id, "data", a.Data+change, "if_revision", a.Revision, "indexes", Object{"balance": a.Data + change}))
	}
	r, err := b.sendUntilAnswered(ctx, client, "transactions", Object{
		"documents": writes, "outbox": []Object{{"topic": "t", "key": move.From, "payload": move}}, "fences": []Object{{"name": "transfer", "value": key, "owner": "bank"}},
	}, "Idempotency-Key", key)
	switch {
	case err != nil || r.Status == 412:
		return err
	case r.Status != 200:
		return fmt.Errorf("%d: %s", r.Status, r.Body)
	}
	b.receipts.Store(r.Raw("id"), true)
	b.commits.Add(1)
	return nil
}

func (b *bank) await(t *testing.T, more int64) {
	t.Helper()
	goal := b.commits.Load() + more
	Eventually(t, "transfers commit", func() bool { return b.commits.Load() >= goal })
}

// audit checks that the events explain every balance and revision, and returns their transactions' ids.
func audit(s store) (transactions []string) {
	s.T.Helper()
	want := map[string]account{}
	for i := range accounts {
		want[fmt.Sprint(i)] = account{fmt.Sprint(i), 1, opening}
	}
	for _, e := range all[struct {
		Payload     transfer
		Transaction raw `json:"transaction_id"`
	}](s, "outbox/query", Object{"limit": 500}) {
		transactions = append(transactions, string(e.Transaction))
		for id, change := range map[string]int{e.Payload.From: -e.Payload.Amount, e.Payload.To: e.Payload.Amount} {
			want[id] = account{id, want[id].Revision + 1, want[id].Data + change}
		}
	}
	got, total := map[string]account{}, 0
	for _, a := range all[account](s, "documents/query", Object{"range": Object{"index": "balance"}}) {
		got[a.ID], total = a, total+a.Data
	}
	Equal(s.T, total, accounts*opening)
	Equal(s.T, got, want)
	return transactions
}

func TestTransfersKeepTheirTotalThroughKills(t *testing.T) {
	t.Parallel()
	db := OwnPostgres(t)
	// With this setting a commit is acknowledged before it is on disk, unless the transaction overrides it.
	s := New(t, func(s *server.Settings) { s.DatabaseURL = db.URL("postgres") + "&synchronous_commit=off" })
	addresses := []string{FreeAddress(t), FreeAddress(t)}
	processes, frontends := make([]*Process, 2), make([]store, 2)
	start := func(i int) {
		process, client := s.ServeProcess(addresses[i])
		processes[i] = process
		if frontends[i].URL == "" {
			frontends[i] = store{client, "default"}
		}
	}
	start(0)
	start(1)
	b := openBank(frontends...)
	stop := b.trade(t, 8)
	for kill := range 4 {
		b.await(t, 25)
		processes[kill%2].Kill()
		start(kill % 2)
	}
	b.await(t, 25)
	db.Kill()
	Check(t, db.Start(t.Context()))
	b.await(t, 25)
	stop()
	Equal(t, b.outages.Load() > 0, true)

	var acknowledged []string
	b.receipts.Range(func(id, _ any) bool {
		acknowledged = append(acknowledged, id.(string))
		return true
	})
	processes[0].Kill() // Its pool may hold connections to the Postgres that was killed.
	start(0)
	Equal(t, slices.Sorted(slices.Values(audit(frontends[0]))), slices.Sorted(slices.Values(acknowledged)))
	t.Logf("%d commits, %d calls that met an outage", len(acknowledged), b.outages.Load())
}

// delivery is one lease of an event, as its consumer saw it.
type delivery struct {
	ID       string    `json:"id"`
	Key      string    `json:"key"`
	Token    string    `json:"lease_token"`
	Due      time.Time `json:"due_at"`
	Attempts int       `json:"attempts"`
	// By Postgres's clock, which is also the one that grants leases.
	began, ended time.Time
}

func TestConsumersDeliverEveryEventInOrderThroughKills(t *testing.T) {
	t.Parallel()
	const consumers, producers, each, keys, leaseTime = 8, 4, 60, 12, time.Second
	stack := New(t)
	frontends := []store{{stack.Client, "default"}, {stack.Frontend(), "default"}}
	var (
		mu           sync.Mutex
		deliveries   []delivery
		acked, kills atomic.Int64
	)
	group, ctx := errgroup.WithContext(t.Context())
	// Each event comes with a revision of its key's document, whose numbers are the commit order.
	var revisions sync.Map
	for producer := range producers {
		group.Go(func() error {
			for n := range each {
				key := fmt.Sprint(n % keys)
				r, err := frontends[producer%2].try("transactions", Object{
					"documents": []Object{doc(key, "data", n)}, "outbox": []Object{{"topic": "t", "key": key, "payload": n, "max_attempts": 100}},
				})
				if err != nil || r.Status != 200 {
					return fmt.Errorf("%s: %w", r.Body, err)
				}
				revisions.Store(r.Raw("outbox.0.id"), r.Raw("documents.0.revision"))
			}
			return nil
		})
	}
	for consumer := range consumers {
		group.Go(func() error {
			s, random := frontends[consumer%2], rand.New(rand.NewPCG(9, uint64(consumer)))
			for round := 0; acked.Load() < producers*each && ctx.Err() == nil; round++ {
				var lease struct{ Items []delivery }
				r, err := s.try("outbox/lease", Object{"topic": "t", "limit": 3, "lease_seconds": leaseTime.Seconds(), "wait_seconds": 0.2})
				if err = errors.Join(err, json.Unmarshal(r.Body, &lease)); err != nil || r.Status != 200 {
					return fmt.Errorf("%s: %w", r.Body, err)
				}
				// To the server, a killed consumer is one that never acks or nacks its events.
				killed := consumer < 3 && round > 1 && len(lease.Items) > 0
				for _, d := range lease.Items {
					d.began, d.ended = d.Due.Add(-leaseTime), d.Due
					if !killed {
						if err := finish(s, &d, random.IntN(8) == 0, &acked); err != nil {
							return err
						}
					}
					mu.Lock()
					deliveries = append(deliveries, d)
					mu.Unlock()
				}
				if killed {
					kills.Add(1)
					return nil
				}
			}
			return nil
		})
	}
	Check(t, group.Wait())
	Equal(t, kills.Load() > 0, true)
	Equal(t, len(all[raw](frontends[0], "outbox/query", Object{"state": "delivered", "limit": 500})), producers*each)

	slices.SortFunc(deliveries, func(a, b delivery) int { return a.began.Compare(b.began) })
	last, seen := map[string]delivery{}, map[string]int{}
	for _, d := range deliveries {
		if d.began.Before(last[d.Key].ended) {
			t.Fatalf("two consumers held one key: %+v and %+v", last[d.Key], d)
		}
		if d.ID != last[d.Key].ID {
			seen[d.Key]++
		}
		revision, _ := revisions.Load(`"` + d.ID + `"`)
		Equal(t, revision, any(fmt.Sprint(seen[d.Key])))
		last[d.Key] = d
	}
	t.Logf("%d deliveries of %d events, %d consumers killed", len(deliveries), producers*each, kills.Load())
}

// finish acks or nacks an event, and notes when its lease ended.
func finish(s store, d *delivery, fail bool, acked *atomic.Int64) error {
	path, body := "outbox/ack", Object{"id": d.ID, "lease_token": d.Token}
	if fail {
		path, body["delay_seconds"] = "outbox/nack", 0
	}
	r, err := s.try(path, body)
	switch {
	case err != nil || r.Status == 409: // On a slow machine the lease runs out.
		return err
	case r.Status != 200:
		return fmt.Errorf("%s: %s", path, r.Body)
	case !fail:
		acked.Add(1)
	}
	return json.Unmarshal([]byte(r.Raw("due_at")), &d.ended)
}
