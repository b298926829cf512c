package mcp

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
)

// FuzzHeaderValue holds that every value agrees with its own encoding, and a header with no value but the one that it spells.
func FuzzHeaderValue(f *testing.F) {
	for _, seed := range [][2]string{{"shop", "shop"}, {"=?base64?c2hvcA==?=", "shop"}, {"=?base64?=", ""}, {"é", "é"}, {"=?base64?QQ\n==?=", "A"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, header, value string) {
		encoded := "=?base64?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?="
		if err := mirrors(http.Header{"H": {encoded}}, "H", &value); err != nil {
			t.Fatalf("%q does not agree with %q: %v", encoded, value, err)
		}
		literal := header == value && !strings.ContainsFunc(header, func(r rune) bool { return r < ' ' || r > '~' })
		if mirrors(http.Header{"H": {header}}, "H", &value) == nil && header != encoded && !literal {
			t.Fatalf("%q agrees with %q", header, value)
		}
	})
}

// FuzzEnvelope holds that taking the arguments out of a request changes nothing else in it.
func FuzzEnvelope(f *testing.F) {
	f.Add(`{"id":1,"method":"tools/call","params":{"arguments": {"a":[1e400]} ,"name":"x_v1"}}`)
	f.Add(`{"x":{"arguments":{}},"params":{"_meta":{"arguments":{"b":1}},"argument\u0073":{"params":{}}}}`)
	f.Fuzz(func(t *testing.T, body string) {
		var before, after message
		if jsonv2.Unmarshal([]byte(body), &before) != nil || before.Params.Arguments.Kind() != '{' {
			return
		}
		before.Params.Arguments = []byte("{}")
		if rest := withoutArguments([]byte(body)); jsonv2.Unmarshal(rest, &after) != nil || string(encode(after)) != string(encode(before)) {
			t.Fatalf("%s became %s", body, rest)
		}
	})
}
