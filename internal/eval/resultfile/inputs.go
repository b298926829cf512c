package resultfile

import (
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/ledger"
)

// Input is a case that an experiment is to run.
type Input struct {
	ID    string         `json:"id"`
	Input jsontext.Value `json:"input,omitzero"`
}

// ReadInputs reads JSON Lines or a JSON array of {id, input}. An input keeps its spelling.
func ReadInputs(path string) (inputs []Input, err error) {
	text, err := readText(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	t, lines := table{path: path}, map[string]int{}
	err = eachObject(path, text, func(line int, object jsontext.Value) error {
		var fields map[string]jsontext.Value
		if err := jsonv2.Unmarshal(object, &fields); err != nil {
			return err
		}
		var c Input
		var id jsontext.Value
		for name, value := range fields {
			switch folded := fold(name); {
			case (folded == "id" || folded == "caseid") && id == nil:
				id = value
			case folded == "input" && c.Input == nil:
				c.Input = value
			default:
				return t.errorf(line, "has a field %q beside one id and one input: put all that the handler needs under \"input\"", name)
			}
		}
		if id.Kind() == '0' {
			c.ID = string(id)
		} else if jsonv2.Unmarshal(id, &c.ID) != nil || strings.TrimSpace(c.ID) == "" || len(c.ID) > ledger.MaxIDBytes || strings.ContainsRune(c.ID, 0) {
			return t.errorf(line, "needs an \"id\": a number, or a text of 1 to %d bytes that is not blank and has no NUL", ledger.MaxIDBytes)
		}
		if first := lines[c.ID]; first != 0 {
			return t.errorf(line, "repeats case %q of line %d", c.ID, first)
		}
		inputs, lines[c.ID] = append(inputs, c), line
		return nil
	})
	if err == nil && inputs == nil {
		err = fmt.Errorf("%s has no cases", path)
	}
	return inputs, err
}
