package bench

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

// commits returns a function that counts the transactions that have written since this call, in any database of the server.
func commits(s *Stack) func() int {
	next := func() int { return count(s, `SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint`) }
	before := next()
	return func() int { return next() - before }
}

func tokenClient(c Client, id string) *tenure.Client {
	secret := c.Do("POST /v1/runs/"+id+"/tokens", Object{"can": []string{"follow"}}).Want(201).Text("secret")
	client, err := tenure.NewClient(tenure.ClientOptions{URL: c.URL, APIKey: secret})
	Check(c.T, err)
	return client
}

// Each run writes the time 50 times a second for 20 seconds, and a reader with its token follows it on another frontend.
// The baseline is one such run alone.
func BenchmarkStreams(b *testing.B) {
	const chunksEach, interval = 1000, 20 * time.Millisecond
	for _, runs := range []int{1, 100} {
		b.Run(fmt.Sprint("runs=", runs), func(b *testing.B) {
			s := NewWorking(b)
			_, other := s.ServeProcess(FreeAddress(b))
			var ready sync.WaitGroup
			begin := make(chan struct{})
			s.ServeWith(tenure.Worker{Concurrency: runs}, tenure.NewHandler("talk", tenure.Options{}, func(ctx *tenure.Context, place int) (any, error) {
				return tenure.Step(ctx, "model", func(ctx context.Context) (_ any, err error) {
					ready.Done()
					<-begin
					time.Sleep(time.Duration(place) * time.Second / time.Duration(runs)) // Real runs do not keep time with each other.
					tick := time.Tick(interval)
					for i := 0; i < chunksEach && err == nil; i++ {
						<-tick
						err = tenure.Write(ctx, time.Now().UnixMicro())
					}
					return nil, err
				})
			}))
			delays := make([][]float64, runs)
			var readers errgroup.Group
			for i := range runs {
				ready.Add(1)
				id := s.Start("talk", i)
				client := tokenClient(other, id)
				readers.Go(func() error {
					for e, err := range client.FollowStream(b.Context(), id, tenure.FollowOptions{}) {
						if err != nil {
							return err
						}
						written, _ := strconv.ParseInt(string(e.Data), 10, 64)
						delays[i] = append(delays[i], float64(time.Now().UnixMicro()-written)/1000)
					}
					return nil
				})
			}
			ready.Wait()
			committed, began := commits(s), time.Now()
			close(begin)
			Check(b, readers.Wait())
			all := slices.Sorted(slices.Values(slices.Concat(delays...)))
			Equal(b, len(all), runs*chunksEach)
			report(b, map[string]float64{
				"median-ms": all[len(all)/2], "p99-ms": all[len(all)*99/100],
				"commits/chunk": float64(committed()) / float64(len(all)), "chunks/s": float64(len(all)) / time.Since(began).Seconds(),
			})
		})
	}
}

// Each reader has a run and a token of its own. The baseline is one reader.
func BenchmarkStreamsIdleReaders(b *testing.B) {
	s := NewWorking(b)
	link := NewPostgresLinkTo(b, s.Settings.DatabaseURL)
	link.Use(&s.Settings)
	frontend := s.Frontend()
	s.Do("PUT /v1/handlers/idle", Object{}).Want(200)
	figures, open := map[string]float64{}, 0
	for _, readers := range []int{1, 100, 1000} {
		for ; open < readers; open++ {
			id := s.Start("idle", nil)
			stream := tokenClient(frontend, id).FollowStream(b.Context(), id, tenure.FollowOptions{})
			go stream(func(tenure.StreamEvent, error) bool { return true })
		}
		time.Sleep(5 * time.Second)
		const seconds = 20 // This spans a keep-alive.
		before := link.Trips()
		time.Sleep(seconds * time.Second)
		figures[fmt.Sprintf("trips/s-with-%d", readers)] = float64(link.Trips()-before) / seconds
	}
	report(b, figures)
}
