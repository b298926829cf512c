package userschema

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
)

// FuzzCheck gives the checker a schema and a value as they are, and then a schema generated
// from the seed, with the pattern in it, and a generated value that is nested and repeated.
func FuzzCheck(f *testing.F) {
	for _, schema := range unions {
		f.Add(schema, negations(20, `"x"`), `^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, uint64(len(schema)), uint8(100), uint16(3))
	}
	f.Add(chain(30, `{"anyOf":[`+next+`,`+next+`]}`, `{"$ref":"#"}`), `1`, `(?<=(a*)*)\1(?i:[\p{Lu}-]{2,})`, uint64(1), uint8(3), uint16(9000))
	f.Add(costlySchemas["aliases"](5), `[1e9,"a",{"a":null}]`, `(a|ab)*\b$`, uint64(2), uint8(0), uint16(60_000))

	f.Fuzz(func(t *testing.T, schema, value, pattern string, seed uint64, depth uint8, copies uint16) {
		checkInTime(t, schema, value)
		g := newGenerator(seed)
		g.patterns = append(g.patterns, pattern, pattern)
		generated := encode(g.document(1 + g.IntN(4)))
		item := nested(int(depth%60), `{"a":[`, string(encode([]any{g.value(3), value})), `]}`)
		checkInTime(t, string(generated), item)
		checkInTime(t, string(generated), "["+strings.Repeat(item+",", min(int(copies), largest/(len(item)+1)))+"0]")
		checkInTime(t, string(encode(object{"pattern": pattern})), string(encode(strings.Repeat(value, min(int(copies), largest/(6*len(value)+1))))))
	})
}

func checkInTime(t *testing.T, schema, value string) {
	checks := newChecker().Direct(t.Context())
	for _, step := range []func() error{
		func() error { return checks.Accept("schema", []byte(schema)) },
		func() error { return checks.Check("input", []byte(schema), []byte(value)) },
	} {
		start := time.Now()
		err := step()
		// The seeds also run as tests, on machines too busy to be timed.
		if took := time.Since(start); took > time.Second && flag.Lookup("test.fuzz").Value.String() != "" {
			t.Fatalf("took %v: %.2000s\nvalue %.200s", took, schema, value)
		}
		if err != nil && problem.As(err) == nil {
			t.Fatalf("%v is no refusal: %.2000s", err, schema)
		}
		if err != nil {
			return
		}
	}
}
