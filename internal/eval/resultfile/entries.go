package resultfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml"
)

// Entries are what one document registers. Any may be nil.
type Entries struct {
	Policy    map[string]any `json:"policy"`
	Context   map[string]any `json:"context"`
	Procedure map[string]any `json:"procedure"`
}

// ReadEntries reads the documents of a YAML or JSON file. A procedure that names no
// policy or context is given those of its document.
func ReadEntries(path string) ([]Entries, error) {
	text, err := readText(path, 4<<20)
	if err != nil {
		return nil, err
	}
	decode := yaml.NewDecoder(bytes.NewReader(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))), yaml.Strict()).Decode
	if jsontext.Value(text).IsValid() { // YAML would read 1e-3 as a text.
		decoder := jsontext.NewDecoder(bytes.NewReader(text))
		decode = func(v any) error { return jsonv2.UnmarshalDecode(decoder, v, jsonv2.RejectUnknownMembers(true)) }
	}
	var documents []Entries
	for {
		var e Entries
		err := decode(&e)
		switch {
		case errors.Is(err, io.EOF) && documents == nil:
			return nil, fmt.Errorf("%s has no policy, context or procedure", path)
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, fmt.Errorf("%s: %s", path, yaml.FormatError(err, false, false))
		case e.Policy == nil && e.Context == nil && e.Procedure == nil:
			continue
		}
		if err := e.bind(); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		documents = append(documents, e)
	}
}

func (e *Entries) bind() error {
	if e.Procedure == nil {
		return nil
	}
	bound := 0
	for field, entry := range map[string]map[string]any{"policy_id": e.Policy, "context_id": e.Context} {
		if id, ok := entry["id"].(string); ok && (e.Procedure[field] == nil || e.Procedure[field] == id) {
			e.Procedure[field] = id
			bound++
		}
	}
	// The server checks this too, but only after the policy and the context are registered, which cannot be undone.
	ofPolicy, _ := e.Policy["evaluation_contract"].(string)
	ofContext, _ := e.Context["evaluation_contract"].(string)
	if bound == 2 && ofPolicy != ofContext {
		return fmt.Errorf("evaluation_contract is %q in the policy and %q in the context: they must be the same", ofPolicy, ofContext)
	}
	return nil
}
