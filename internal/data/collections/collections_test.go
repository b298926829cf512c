package collections_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func TestMain(m *testing.M) { Main(m) }

func TestCollectionsAreMadeOnceAndDeletedWhole(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Limits.Collections = 2 })
	var racers sync.WaitGroup
	statuses := make([]int, 4)
	for i := range statuses {
		racers.Go(func() {
			r, _ := s.Try("PUT /v1/collections/notes", Hashing)
			statuses[i] = r.Status
		})
	}
	racers.Wait()
	Equal(t, statuses, []int{200, 200, 200, 200})
	c := s.Collection("notes", Hashing)
	Equal(t, []string{c.Info().Text("language"), c.Info().Raw("dimensions"), c.Info().Text("metric")}, []string{"english", "256", "cosine"})
	s.Do("PUT "+c.Path, nil).Refused(409, "collection_conflict", "builtin/hashing", "embedding none")
	s.Do("PUT /v1/collections/other", Object{"language": "klingon"}).Refused(400, "invalid_request", "language", "french")
	s.Do("PUT /v1/collections/Other", nil).Refused(400, "invalid_request", "collection")
	Equal(t, s.Collection("bare", nil).Info().Text("vector_index"), "none")
	s.Do("PUT /v1/collections/third", nil).Refused(400, "invalid_request", "limit of 2")
	first := s.Do("GET /v1/collections?limit=1", nil)
	Equal(t, append(first.Each("items", "name"), s.Do("GET /v1/collections?cursor="+first.Text("next_cursor"), nil).Each("items", "name")...), []string{"bare", "notes"})

	c.Write(Object{"id": "a", "text": "pear"})
	c.Post("edges", `{"edges": [{"source": "a", "type": "t", "target": "a"}]}`).Want(200)
	s.As("acme", "writer", "records_write", "records_read").Do("DELETE "+c.Path, nil).Refused(403, "forbidden", "collections_admin")
	Equal(t, s.Do("DELETE "+c.Path, nil).Want(200).Raw("deleted"), "1")
	Equal(t, s.Do("DELETE "+c.Path, nil).Want(200).Raw("deleted"), "0")
	c.Post("search", Object{"query": "pear"}).Refused(404, "not_found", "notes")
	Equal(t, s.Collection("notes", nil).Export(), "")
}

func TestEveryInstanceSearchesTheCollectionThatHasTheNameNow(t *testing.T) {
	t.Parallel()
	s := New(t, WithPgvector(t, true))
	other := Collection{Client: s.Frontend(), Path: "/v1/collections/notes"}
	for _, vector := range [][]int{{1, 2}, {3, 4}, {1, 2, 3}} {
		id := fmt.Sprint(vector)
		s.Collection("notes", Object{"dimensions": len(vector)}).Write(Object{"id": id, "text": "", "vector": vector})
		Equal(t, other.IDs("search", Object{"vector": vector}), []string{id})
		other.Post("search", Object{"vector": []int{1}}).Refused(400, "invalid_request", "has 1 dimensions")
		s.Do("DELETE "+other.Path, nil).Want(200)
	}
	other.Post("search", Object{"query": "the"}).Refused(404, "not_found")
}

func TestAWriteThatLosesToTheDeletionIsA404(t *testing.T) {
	t.Parallel()
	s := New(t)
	c := s.Collection("notes", nil)
	status := make(chan int)
	Check(t, pgx.BeginFunc(t.Context(), s.DB, func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), `DROP TABLE records_1, postings_1; DELETE FROM collections`)
		go func() {
			r, _ := c.Try("POST "+c.Path+"/records", `{"records": [{"id": "a", "text": ""}]}`)
			status <- r.Status
		}()
		Eventually(t, "the write waits", func() (waits bool) {
			Check(t, s.DB.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')`).Scan(&waits))
			return waits
		})
		return err
	}))
	Equal(t, Receive(t, status), 404)
}

func TestNothingCrossesATenantOrANamespace(t *testing.T) {
	t.Parallel()
	s := New(t)
	ours := s.Collection("notes", Hashing)
	ours.Write(Object{"id": "a", "text": "secret pear"}, Object{"id": "b", "text": "secret plum"})
	const edge = `{"edges": [{"source": "a", "type": "secret", "target": "b"}]}`
	ours.Post("edges", edge).Want(200)
	before, ranking := ours.Export(), ours.Post("search", Object{"query": "pear", "mode": "lexical"}).Raw("")
	routes := [][2]string{
		{"POST /search", `{"query": "secret pear"}`}, {"POST /context", `{"query": "pear", "graph": {}}`}, {"POST /prompt", `{"query": "pear"}`},
		{"POST /records/read", `{"ids": ["a", "b"]}`}, {"POST /records/query"}, {"POST /traverse", `{"start": ["a"]}`},
		{"GET /graph"}, {"GET /export"}, {"GET "}, {"POST /edges/delete", edge}, {"POST /records/delete", `{"ids": ["a", "b"]}`},
	}
	for query, other := range map[string]Client{"": s.As("rival", "admin", "*"), "?namespace=other": s.Client} {
		do := func(route, body string) Response {
			return other.Do(strings.Replace(route, " ", " "+ours.Path, 1)+query, body)
		}
		for _, r := range routes {
			do(r[0], r[1]).Want(404)
		}
		Equal(t, other.Do("GET /v1/collections"+query, nil).Raw("items"), "[]")
		do("PUT ", Hashing).Want(200)
		do("POST /records", `{"records": [{"id": "a", "text": "pear pear"}, {"id": "b", "text": "fig"}]}`).Want(200)
		Equal(t, ours.Post("search", Object{"query": "pear", "mode": "lexical"}).Raw(""), ranking)
		for _, r := range routes {
			Equal(t, strings.Contains(string(do(r[0], r[1]).Want(200).Body), "secret"), false)
		}
		do("DELETE ", "").Want(200)
	}
	Equal(t, ours.Export(), before)
	s.As("acme", "elsewhere", "*:other").Do("POST "+ours.Path+"/search", Object{"query": "pear"}).Refused(403, "forbidden")
}
