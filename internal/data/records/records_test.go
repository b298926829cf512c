package records_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/records"
	"github.com/tenure/tenure/internal/op"
	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestMain(m *testing.M) { Main(m) }

func TestRecordsComeBackAsTheyWereSpelled(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", Object{"dimensions": 2})
	const metadata = `{"z":9007199254740993,"a":10.0,"huge":1e400,"deep":{"list":[null,"🙂"]}}`
	body := `{"records": [{"id": "../%2F 🙂", "text": "Zürich\r\n'; --", "metadata": ` + metadata + `, "vector": [0.1, -3e-5]}, {"id": "bare", "text": ""}]}`
	etags := c.Post("records", body).Want(200).Each("items", "etag")

	read := c.Post("records/read", Object{"ids": []string{"bare", "none", "../%2F 🙂", "bare"}}).Want(200)
	Equal(t, read.Each("items", "text"), []string{"", "Zürich\r\n'; --"})
	Equal(t, read.Each("items", "metadata"), []string{"{}", metadata})
	Equal(t, read.Each("items", "etag"), []string{etags[1], etags[0]})
	Equal(t, []string{read.Raw("missing"), read.Raw("items.1.vector")}, []string{`["none"]`, ""})
	Equal(t, c.Post("records/query", Object{"include_vectors": true}).Each("items", "vector"), []string{"[0.1,-0.00003]", ""})

	Equal(t, c.Post("records", body).Want(200).Each("items", "etag"), etags)
	Equal(t, c.Post("records/read", Object{"ids": []string{"bare"}}).Text("items.0.updated_at"), read.Text("items.0.updated_at"))
}

func TestARefusedBatchChangesNothing(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", Object{"dimensions": 3})
	stale := c.Write(Object{"id": "a", "text": "first"}).Text("items.0.etag")
	current := c.Write(Object{"id": "a", "text": "second", "if_match": stale}).Text("items.0.etag")
	before, info := c.Export(), c.Info().Raw("")
	for _, bad := range []struct {
		record string
		status int
		says   string
	}{
		{`"id": "a", "text": "third", "if_match": "` + stale + `"`, 412, `records[1].if_match: the etag of record "a" is now ` + current},
		{`"id": "a", "text": "second", "if_match": "` + stale + `"`, 412, "is now " + current},
		{`"id": "b", "text": "", "if_match": "` + stale + `"`, 412, `there is no record "b"`},
		{`"id": "a", "text": "second", "if_absent": true`, 412, "records[1].if_absent"},
		{`"id": "b", "text": "", "vector": [1, 2]`, 400, `records[1].vector: has 2 dimensions, and collection "notes" has 3`},
		{`"id": "b", "text": "", "vector": []`, 400, "has 0 dimensions"},
		{`"id": "b", "text": "", "vector": [0, 0, -0.0]`, 400, "records[1].vector: is a zero vector"},
		{`"id": "b", "text": "", "vector": [0, 1e-30, 0]`, 400, "is a zero vector"},
		{`"id": "b", "text": "", "vector": [1, 2, 1e30]`, 400, "records[1].vector"},
		{`"id": "b", "text": "", "vector": [1, 2, 1e300]`, 400, "records[1].vector[2]"},
		{`"id": "b", "text": "", "vector": [1, 2, null]`, 400, "records[1].vector[2]"},
		{`"id": "good", "text": ""`, 400, `records[1].id: "good" is also the id of records[0]`},
		{`"id": "", "text": ""`, 400, "records[1].id"},
		{`"id": "b"`, 400, "records[1].text: is required"},
		{`"id": "b", "text": "\u0000"`, 400, "records[1].text: must not hold a NUL"},
		{`"id": "b", "text": "", "metadata": {"k": ["\u0000"]}`, 400, "records[1].metadata.k[0]: must not hold a NUL"},
		{`"id": "b", "text": "", "metadata": {"k": 1e999999}`, 400, "records[1].metadata.k"},
		{`"id": "b", "text": "", "metadata": []`, 400, "records[1].metadata: expected object"},
		{`"id": "b", "text": "abc", "chunk": {"document_id": "d", "start": 0, "end": 9}`, 400, "records[1].chunk"},
		{`"id": "b", "text": "` + strings.Repeat("x", 256<<10+1) + `"`, 413, "records[1].text"},
	} {
		refusal := c.Post("records", `{"records": [{"id": "good", "text": "fine"}, {`+bad.record+`}]}`)
		Contains(t, refusal.Want(bad.status).Text("detail"), bad.says)
	}
	Equal(t, c.Export(), before)
	Equal(t, c.Info().Raw(""), info)
	Equal(t, c.IDs("search", Object{"query": "fine third"}), []string{})
}

func TestTheLargestRecordsAreStored(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", nil)
	var words strings.Builder
	for i := 0; words.Len() < 256<<10-20; i++ {
		fmt.Fprintf(&words, "w%x-x%[1]x ", i)
	}
	c.Write(Object{"id": strings.Repeat("i", 512), "text": words.String() + "finale"}, Object{"id": "word", "text": strings.Repeat("x", 256<<10)})
	Equal(t, len(c.IDs("search", Object{"query": "finale"})), 1)
}

func TestRacingWritersAgreeWithTheCountsAndOneEtagWins(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", nil)
	etag := c.Write(Object{"id": "contested", "text": "start"}).Text("items.0.etag")
	var wins, failures atomic.Int32
	var writers sync.WaitGroup
	for w := range 6 {
		writers.Go(func() {
			for round := range 5 {
				var batch []Object
				for _, i := range rand.New(rand.NewPCG(uint64(w), uint64(round))).Perm(40) {
					batch = append(batch, Object{"id": fmt.Sprint(i), "text": fmt.Sprintf("shared writer%d round%d", w, round)})
				}
				if r, _ := c.Try("POST "+c.Path+"/records", Object{"records": batch}); r.Status != 200 {
					failures.Add(1)
				}
			}
			if r, _ := c.Try("POST "+c.Path+"/records", Object{"records": []Object{{"id": "contested", "text": fmt.Sprint(w), "if_match": etag}}}); r.Status == 200 {
				wins.Add(1)
			}
		})
	}
	writers.Wait()
	Equal(t, []int32{wins.Load(), failures.Load()}, []int32{1, 0})
	Equal(t, c.Info().Raw("records"), "41")
	Equal(t, len(c.IDs("search", Object{"query": "round4", "limit": 500})), 40)
	Equal(t, c.IDs("search", Object{"query": "round0 round1 round2 round3 start"}), []string{})
}

func TestWritersDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	s := New(t)
	c := s.Collection("notes", nil)
	c.Write(Object{"id": "first", "text": "shared words"})
	collection, err := collections.Find(t.Context(), s.DB, "acme", "default", "notes")
	Check(t, err)
	Check(t, pgx.BeginFunc(t.Context(), s.DB, func(slow pgx.Tx) error {
		_, err := records.Put(t.Context(), slow, collection, []records.NewRecord{{ID: "slow", Text: "shared words"}})
		c.Write(Object{"id": "quick", "text": "shared words"})
		Equal(t, c.Info().Raw("records"), "2")
		return err
	}))
	Equal(t, c.Info().Raw("records"), "3")
}

func TestARepeatedWriteDoesNotUndoALaterOne(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", Hashing)
	first := Object{"records": []Object{{"id": "a", "text": "first", "if_absent": true}}}
	etag := c.Post("records", first, "Idempotency-Key", "k").Want(200).Text("items.0.etag")
	c.Write(Object{"id": "a", "text": "second"})
	Equal(t, c.Post("records", first, "Idempotency-Key", "k").Want(200).Text("items.0.etag"), etag)
	Equal(t, c.Post("records/query", nil).Each("items", "text"), []string{"second"})
}

func TestDeletesKeepCountsAndSearchesTrue(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", Hashing)
	etags := c.Write(
		Object{"id": "a", "text": "pear", "metadata": Object{"old": true}}, Object{"id": "b", "text": "pear", "metadata": Object{"old": true}},
		Object{"id": "c", "text": "pear", "chunk": Object{"document_id": "d", "start": 0, "end": 4}}, Object{"id": "d", "text": "pear"}, Object{"id": "e", "text": " "},
	).Each("items", "etag")
	old := Object{"field": "old", "op": "eq", "value": true}
	c.Post("records/delete", Object{}).Refused(400, "invalid_request", "ids, document_id or filter")
	c.Post("records/delete", Object{"filter": Object{}}).Refused(400, "invalid_request", "filter")
	c.Post("records/delete", Object{"ids": []string{"d"}, "if_match": etags[0]}).Refused(412, "precondition_failed")
	for _, step := range []struct {
		body    Object
		deleted string
		left    []string
	}{
		{Object{"ids": []string{}}, "0", []string{"a", "b", "c", "d"}},
		{Object{"ids": []string{"a", "d", "none"}, "filter": old}, "1", []string{"b", "c", "d"}},
		{Object{"filter": old}, "1", []string{"c", "d"}},
		{Object{"document_id": "d"}, "1", []string{"d"}},
		{Object{"ids": []string{"d"}, "if_match": etags[3]}, "1", []string{}},
	} {
		Equal(t, c.Post("records/delete", step.body).Want(200).Raw("deleted"), step.deleted)
		Equal(t, c.IDs("search", Object{"query": "pear"}), step.left)
		Equal(t, []string{c.Info().Raw("records"), c.Info().Raw("vectors")}, []string{fmt.Sprint(len(step.left) + 1), fmt.Sprint(len(step.left))})
	}
}

func TestPagesEndEarlyWhenRecordsAreLarge(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", nil)
	var want, got []string
	for i := range 40 {
		want = append(want, fmt.Sprintf("%02d", i))
		c.Write(Object{"id": want[i], "text": strings.Repeat(" ", 250<<10)})
	}
	pages := 0
	for cursor := new(""); cursor != nil; pages++ {
		var page op.Page[struct{ ID string }]
		Check(t, json.Unmarshal(c.Post("records/query", Object{"cursor": *cursor}).Want(200).Body, &page))
		for _, r := range page.Items {
			got = append(got, r.ID)
		}
		cursor = page.NextCursor
	}
	Equal(t, got, want)
	Equal(t, pages, 2)
}
