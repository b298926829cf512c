package canonical_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestQueriesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	type item struct {
		Type, ID string
		Indexes  struct {
			Colour string
			Size   *float64
		}
	}
	s, random := newStore(t), rand.New(rand.NewPCG(5, 6))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	size := func() float64 { return float64(random.IntN(49)-24) / 2 }
	var model []item
	for range 200 {
		it := item{Type: pick("a", "B"), ID: pick("x", "Y", "é") + fmt.Sprint(random.IntN(12))}
		model = slices.DeleteFunc(model, func(m item) bool { return m.Type == it.Type && m.ID == it.ID })
		write := Object{"type": it.Type, "id": it.ID, "delete": true}
		if random.IntN(6) > 0 {
			it.Indexes.Colour = pick("red", "Red", "blue")
			if random.IntN(5) > 0 {
				it.Indexes.Size = new(size())
			}
			write = with(write, "delete", false, "data", 0, "indexes", Object{"colour": it.Indexes.Colour, "size": it.Indexes.Size})
			model = append(model, it)
		}
		s.write(write).Want(200)
	}

	found := 0
	for range 120 {
		query, equals, want := Object{"limit": 1 + random.IntN(20)}, Object{}, slices.Clone(model)
		keep := func(matches func(item) bool) {
			want = slices.DeleteFunc(want, func(m item) bool { return !matches(m) })
		}
		slices.SortFunc(want, func(a, b item) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID)) })
		if query["equals"] = equals; random.IntN(2) == 0 {
			query["type"] = pick("a", "B")
			keep(func(m item) bool { return m.Type == query["type"] })
		}
		if random.IntN(2) == 0 {
			equals["colour"] = pick("red", "blue")
			keep(func(m item) bool { return m.Indexes.Colour == equals["colour"] })
		}
		switch low, high := size(), size()+8; random.IntN(4) {
		case 0:
			equals["size"] = raw(fmt.Sprintf("%.3f", low))
			keep(func(m item) bool { return m.Indexes.Size != nil && *m.Indexes.Size == low })
		case 1, 2:
			above, below := pick("gt", "gte"), pick("lt", "lte")
			query["range"] = Object{"index": "size", above: low, below: high}
			keep(func(m item) bool {
				n := m.Indexes.Size
				return n != nil && (*n > low || above == "gte" && *n == low) && (*n < high || below == "lte" && *n == high)
			})
			slices.SortStableFunc(want, func(a, b item) int { return cmp.Compare(*a.Indexes.Size, *b.Indexes.Size) })
		}
		if query["order"] = pick("asc", "desc"); query["order"] == "desc" {
			slices.Reverse(want)
		}
		if got := append([]item{}, all[item](s, "documents/query", query)...); !reflect.DeepEqual(got, want) {
			t.Fatalf("query %v\ngot  %+v\nwant %+v", query, got, want)
		}
		found += len(want)
	}
	Equal(t, found > 1000, true)
}

func TestBoundAdmitsOnlyValuesOfItsKind(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	for i, value := range []any{false, true, -1, raw("9007199254740992"), raw("9007199254740993"), "", "10", "9"} {
		s.write(doc(fmt.Sprint(i), "data", 0, "indexes", Object{"v": value})).Want(200)
	}
	ids := func(bounds ...any) string {
		return strings.Join(s.call("documents/query", Object{"range": with(Object{"index": "v"}, bounds...)}).Want(200).Each("items", "id"), "")
	}
	Equal(t, []string{ids(), ids("gt", raw("9007199254740992")), ids("lt", "9"), ids("gte", false)}, []string{"01234567", "4", "56", "01"})
}

func TestPagesOfLargeDocumentsEndEarly(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		s.write(doc(id, "data", strings.Repeat(id, 3<<20))).Want(200)
	}
	first := s.call("documents/query", nil).Want(200)
	Equal(t, first.Each("items", "id"), []string{"a", "b", "c"})
	Equal(t, all[struct{ ID string }](s, "documents/query", Object{"cursor": first.Text("next_cursor")}), []struct{ ID string }{{"d"}})
}
