package records_test

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// FuzzFilter holds that a filter is refused by name or runs, and that it and its negation share the records between them.
func FuzzFilter(f *testing.F) {
	s := New(f)
	const route = "POST /v1/collections/c/records"
	s.Do("PUT /v1/collections/c", "{}").Want(200)
	s.Do(route, `{"records":[{"id":"a","text":"a","metadata":{"k":"x%"}},{"id":"b","text":"b","metadata":{"k":2}},
		{"id":"c","text":"c","metadata":{"k":["x",null]}},{"id":"d","text":"d"}]}`).Want(200)
	for _, seed := range []string{
		`{"field":"k","op":"prefix","value":"x%"}`, `{"field":"k","op":"gt","value":1e400}`, `{"field":"k'); --","op":"exists","value":true}`,
		`{"or":[{"field":"k","op":"in","value":[2,"\u0000"]},{"not":{"field":"k","op":"contains","value":"x"}}]}`, `{"and":[]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, filter string) {
		if !json.Valid([]byte(filter)) || !strings.HasPrefix(filter, "{") {
			return
		}
		c, total := Client{T: t, URL: s.URL, Key: s.Key}, 0
		for _, body := range []string{`{"filter":` + filter + `}`, `{"filter":{"not":` + filter + `}}`} {
			response := c.Do(route+"/query", body)
			if response.Status == 400 {
				return
			}
			total += len(response.Want(200).Each("items", "id"))
		}
		Equal(t, total, 4)
	})
}
