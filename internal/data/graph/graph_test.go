package graph_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestMain(m *testing.M) { Main(m) }

// edges reads "a cites b, b cites c".
func edges(text string) Object {
	var all []Object
	for edge := range strings.SplitSeq(text, ",") {
		parts := strings.Fields(edge)
		all = append(all, Object{"source": parts[0], "type": parts[1], "target": parts[2]})
	}
	return Object{"edges": all}
}

func linked(t *testing.T, ids, links string) Collection {
	c := New(t).Collection("papers", nil)
	var all []Object
	for id := range strings.FieldsSeq(ids) {
		all = append(all, Object{"id": id, "text": "text of " + id, "metadata": Object{"name": id}})
	}
	c.Write(all...)
	c.Post("edges", edges(links)).Want(200)
	return c
}

func reached(c Collection, body string) string {
	walk := c.Post("traverse", body).Want(200)
	return fmt.Sprint(walk.Each("nodes", "id"), walk.Each("nodes", "depth"), len(walk.Each("edges", "type")), " ", walk.Raw("truncated"))
}

func TestAWalkThroughCyclesEnds(t *testing.T) {
	t.Parallel()
	c := linked(t, "a b c d", "a cites a, a cites b, b cites a, b cites c, c cites a, c cites d, d cites b")
	Equal(t, reached(c, `{"start": ["a", "a"], "depth": 16}`), "[a b c d] [0 1 2 3] 7 false")
	Equal(t, reached(c, `{"start": ["a"], "depth": 16, "direction": "both"}`), "[a b c d] [0 1 1 2] 7 false")
	walk := c.Post("traverse", `{"start": ["c"]}`)
	Equal(t, []string{walk.Text("nodes.2.text"), walk.Raw("nodes.2.via")}, []string{"text of d", `{"source":"c","type":"cites","target":"d"}`})
}

func TestAWalkKeepsToItsBounds(t *testing.T) {
	t.Parallel()
	c := linked(t, "a b c d e f", "a cites b, b cites c, a likes d, e cites a, a cites gone, gone cites f")
	for body, want := range map[string]string{
		`"depth": 1`:                          "[a b d] [0 1 1] 2 false",
		`"depth": 9`:                          "[a b d c] [0 1 1 2] 3 false",
		`"depth": 9, "edge_types": ["cites"]`: "[a b c] [0 1 2] 2 false",
		`"depth": 9, "direction": "in"`:       "[a e] [0 1] 1 false",
		`"depth": 9, "limit": 2`:              "[a b d] [0 1 1] 2 true",
		`"depth": 9, "limit": 3`:              "[a b d c] [0 1 1 2] 3 false",
		`"depth": 9, "filter": {"field": "name", "op": "ne", "value": "b"}`: "[a d] [0 1] 1 false",
	} {
		Equal(t, reached(c, `{"start": ["a"], `+body+`}`), want)
	}
	c.Post("traverse", `{"start": ["gone"]}`).Refused(404, "not_found", "gone")

	for batch := range 6 {
		var links []string
		for i := range 1000 {
			links = append(links, fmt.Sprintf("f t%d-%d e", batch, i))
		}
		c.Post("edges", edges(strings.Join(links, ","))).Want(200)
	}
	Equal(t, reached(c, `{"start": ["f"], "depth": 9}`), "[f e] [0 1] 5000 true")
}

func TestEdgesAreCountedAndDangleWithoutTheirRecords(t *testing.T) {
	t.Parallel()
	c := linked(t, "a b c", "a cites b, a cites b, b likes c, c cites gone")
	summary := func() string {
		g := c.Do("GET "+c.Path+"/graph", nil).Want(200)
		return fmt.Sprint(g.Raw("edges"), " ", g.Raw("edge_types.cites"), " ", g.Raw("dangling_edges"), g.Each("dangling.items", "target"))
	}
	Equal(t, summary(), "3 2 1[gone]")
	c.Post("edges", `{"edges": [{"source": "a", "type": "cites", "target": "b", "metadata": {"weight": 1.50}}]}`).Want(200)
	Equal(t, c.Post("traverse", `{"start": ["a"]}`).Raw("edges.0.metadata"), `{"weight":1.50}`)
	c.Post("edges", `{"edges": [{"source": "a", "type": "new", "target": "b"}, {"source": "a", "type": "", "target": "b"}]}`).Refused(400, "invalid_request", "edges[1].type")
	c.Post("records/delete", `{"ids": ["a"]}`).Want(200)
	Equal(t, summary(), "3 2 2[b gone]")
	Equal(t, c.Post("edges/delete", edges("a cites b, c cites gone, b cites c")).Raw("deleted"), "2")
	Equal(t, summary(), "1  0[]")
}
