package toolschema_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/op/toolschema"
)

const anyType = `"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"object"},{"type":"array","items":{}},{"type":"null"}]`

var inputs = map[string][2]string{
	"no schema": {``, `{"type":"object","properties":{}}`},
	"order and numbers are kept": {
		`{"type":"object","properties":{"z":{"type":"number","maximum":1e400},"a":{"type":"object","default":{"$ref":"data"}}}}`,
		`{"type":"object","properties":{"z":{"type":"number","maximum":1e400},"a":{"type":"object","default":{"$ref":"data"}}}}`,
	},
	"properties without a type": {
		`{"type":"object","properties":{"a":true,"b":{"title":"B"},"c":false,"d":{"enum":[1,2]},"e":{"type":"array","items":{"properties":{"f":true}}}}}`,
		`{"type":"object","properties":{"a":{` + anyType + `},"b":{"title":"B",` + anyType + `},"d":{"enum":[1,2],"type":"number"},` +
			`"e":{"type":"array","items":{"properties":{"f":{` + anyType + `}}}}}}`,
	},
	"a recursive reference at the top": {
		`{"$ref":"#/$defs/Node","$defs":{"Node":{"type":"object","properties":{"next":{"description":"Optional.","$ref":"#/$defs/Node"}}}}}`,
		`{"type":"object","properties":{"next":{"description":"Optional. It has the same form as the enclosing Node.","type":"object"}}}`,
	},
	"a reference to the root": {
		`{"type":"object","properties":{"next":{"$ref":"#"}}}`,
		`{"type":"object","properties":{"next":{"type":"object","description":"It has the same form as the whole input."}}}`,
	},
	"pointers, anchors and ids": {
		`{"type":"object","properties":{"a":{"$ref":"#/definitions/x~1y%20z"},"b":{"$ref":"#n"},"c":{"$ref":"flag.json"}},` +
			`"definitions":{"x/y z":{"type":"string"},"n":{"$anchor":"n","type":"number"},"f":{"$id":"https://example.com/flag.json","type":"boolean"}}}`,
		`{"type":"object","properties":{"a":{"type":"string"},"b":{"type":"number"},"c":{"type":"boolean"}}}`,
	},
	"allOf": {
		`{"allOf":[{"type":"object","properties":{"a":{"minLength":1}},"required":["a"]},{"properties":{"a":{"type":"string"},"b":{"type":"null"}},"required":["b","a"]}]}`,
		`{"type":"object","properties":{"a":{"minLength":1,"type":"string"},"b":{"type":"null"}},"required":["a","b"]}`,
	},
	"a union at the top": {
		`{"oneOf":[{"type":"object","properties":{"kind":{"const":"card"},"number":{"type":"string"}},"required":["kind","number"],"additionalProperties":false},` +
			`{"type":"object","properties":{"kind":{"const":"cash"}},"required":["kind"]},{"type":"null"}]}`,
		`{"properties":{"kind":{"anyOf":[{"const":"card","type":"string"},{"const":"cash","type":"string"}]},"number":{"type":"string"}},"required":["kind"],` +
			`"description":"Give at least one of these sets of properties: (kind = \"card\", number) or (kind = \"cash\").","type":"object"}`,
	},
}

func TestInputIsAPlainTypedObject(t *testing.T) {
	for name, c := range inputs {
		if got := string(toolschema.Input([]byte(c[0]))); got != c[1] {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c[1])
		}
	}
}

func TestReferencesThatMultiplyAreCutShort(t *testing.T) {
	definitions := `"d40":{"type":"string"}`
	for i := range 40 {
		definitions += fmt.Sprintf(`,"d%d":{"type":"object","properties":{"a":{"$ref":"#/$defs/d%[2]d"},"b":{"$ref":"#/$defs/d%[2]d"}}}`, i, i+1)
	}
	got := string(toolschema.Input([]byte(`{"$ref":"#/$defs/d0","$defs":{` + definitions + `}}`)))
	if len(got) > 1000 || strings.Contains(got, "$ref") || !strings.Contains(got, `"b":{"type":"object"}`) {
		t.Errorf("%.2000s", got)
	}
}

func TestOutputLosesOnlyItsBooleanProperties(t *testing.T) {
	got := string(toolschema.Output([]byte(`{"properties":{"a":true,"b":false,"c":{"$ref":"#"}}}`)))
	if want := `{"properties":{"a":{},"b":{"not":{}},"c":{"$ref":"#"}}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAnObjectsSchemaTakesObjects(t *testing.T) {
	for schema, want := range map[string]bool{
		`{"type":"object"}`: true, `{"type":["null","object"]}`: true, inputs["allOf"][0]: true, inputs["a union at the top"][0]: true,
		inputs["a recursive reference at the top"][0]: true,
		`true`: false, `{}`: false, `{"type":"string"}`: false, `{"anyOf":[{"type":"string"}]}`: false, `{"$ref":"#"}`: false,
	} {
		if toolschema.TakesObject([]byte(schema)) != want {
			t.Errorf("%s: not %v", schema, want)
		}
	}
}

// fields hold a question's property, its field in the form, what is entered there and the answer.
var fields = [][4]string{
	{`{"type":"string","format":"uuid","default":null}`, `{"type":"string","description":"Format: uuid."}`, `"1"`, `"1"`},
	{`{"type":"string","format":"email","maxLength":9}`, `{"type":"string","maxLength":9,"format":"email"}`, `"a@b"`, `"a@b"`},
	{`{"type":"number","exclusiveMinimum":0}`, `{"type":"number","description":"More than 0."}`, `1.50`, `1.50`},
	{`{"type":"integer","enum":[1,2],"default":2}`, `{"type":"string","enum":["1","2"],"default":"2"}`, `"2"`, `2`},
	{`{"type":"integer","enum":[1,2]}`, `{"type":"string","enum":["1","2"]}`, `1`, `1`},
	{`{"type":"string","oneOf":[{"const":"r","title":"Red"},{"const":"g"}]}`, `{"type":"string","oneOf":[{"const":"r","title":"Red"},{"const":"g","title":"g"}]}`, `"r"`, `"r"`},
	{`{"type":"array","items":{"enum":[1,2.5,"3"]}}`, `{"type":"array","items":{"type":"string","enum":["1","2.5","3"]}}`, `["2.5","3","4"]`, `[2.5,"3","4"]`},
	{`{"type":"array","items":{"anyOf":[{"const":1,"title":"One"}]}}`, `{"type":"array","items":{"type":"string","anyOf":[{"const":"1","title":"One"}]}}`, `["1"]`, `[1]`},
	{`{"type":"array","items":{"anyOf":[{"type":"number"}]}}`, `{"type":"string","description":"Enter it as JSON."}`, `"[7]"`, `[7]`},
}

func TestFormIsAnElicitationWhoseAnswerFitsTheQuestion(t *testing.T) {
	if got := string(toolschema.Form([]byte(`{"type":"object","required":["gone"]}`))); got != `{"type":"object","properties":{}}` {
		t.Errorf("without properties: %s", got)
	}
	for _, c := range fields {
		wrap := func(field string) string {
			return `{"type":"object","properties":{"f":` + field + `},"required":["f"]}`
		}
		if got := string(toolschema.Form([]byte(wrap(c[0])))); got != wrap(c[1]) {
			t.Errorf("%s is shown as %s", c[0], got)
		}
		if got := string(toolschema.Answer([]byte(wrap(c[0])), []byte(`{"f":`+c[2]+`}`))); got != `{"f":`+c[3]+`}` {
			t.Errorf("%s for %s became %s", c[2], c[0], got)
		}
	}
}

// FuzzRewrite holds that any text becomes JSON, and that an answer stays JSON.
func FuzzRewrite(f *testing.F) {
	for _, c := range inputs {
		f.Add(c[0], `{}`)
	}
	for _, c := range fields {
		f.Add(`{"properties":{"f":`+c[0]+`}}`, `{"f":`+c[2]+`}`)
	}
	f.Fuzz(func(t *testing.T, schema, entered string) {
		for _, rewrite := range []func([]byte) json.RawMessage{toolschema.Input, toolschema.Output, toolschema.Form} {
			if got := rewrite([]byte(schema)); !json.Valid(got) {
				t.Fatalf("%s became %s", schema, got)
			}
		}
		if got := toolschema.Answer([]byte(schema), []byte(entered)); json.Valid([]byte(entered)) && !json.Valid(got) {
			t.Fatalf("%s became %s", entered, got)
		}
	})
}
