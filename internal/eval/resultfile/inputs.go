package resultfile

import (
	"cmp"
	"fmt"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Input is a case that an experiment is to run.
type Input struct {
	ID    string         `json:"id"`
	Input jsontext.Value `json:"input,omitzero"`
}

// ReadInputs reads an experiment's cases from CSV, TSV, JSON Lines or a JSON array. The columns may name the id and the input.
// Otherwise a case's input is its whole row, unless no row has more than an id and an input. JSON keeps its spelling.
func ReadInputs(path string, columns map[string]string) ([]Input, error) {
	columns, err := byField("--column", columns, []string{fieldID, fieldInput})
	if err != nil {
		return nil, err
	}
	t := newTable(path, (&Options{Columns: columns}).layout())
	objects, err := t.readObjects()
	if err != nil {
		return nil, err
	}
	merged := columns[fieldID] == "" && t.mergeIDs()
	idKey, err := t.chooseID(columns[fieldID], "")
	if err != nil {
		return nil, err
	}
	own := []string{idKey, fieldInput}
	if merged {
		own = append(own, fieldID)
	}
	inputKey := t.first(alternatives(columns[fieldInput])...)
	if columns[fieldInput] == "" && !slices.ContainsFunc(t.names, func(name string) bool { return !slices.Contains(own, fold(name)) }) {
		inputKey = fieldInput
	} else if columns[fieldInput] != "" && inputKey == "" {
		return nil, t.noSuchColumn(columns[fieldInput], fieldInput)
	}
	inputs, ids := make([]Input, len(t.rows)), make([]string, len(t.rows))
	for i, r := range t.rows {
		if ids[i] = r.cells[idKey]; idKey == "input" || idKey == "question" {
			ids[i] = shortID(ids[i])
		}
		if err := checkID(ids[i]); err != nil {
			return nil, t.fault(r, idKey, "%v", err)
		}
		if inputs[i] = (Input{ids[i], objects[i]}); inputKey != "" {
			inputs[i].Input = valueAt(objects[i], inputKey)
		}
		if value := inputs[i].Input; value != nil && !value.IsValid() {
			return nil, fmt.Errorf("%s has half of a surrogate pair in a string", r.at)
		}
	}
	return inputs, t.refuseRepeats(ids, idKey, "Repeats of one task are not independent cases: let the handler run its epochs and return their mean")
}

// mergeIDs lets some lines call the id "id" and others "case_id".
func (t *table) mergeIDs() bool {
	key := fold(caseID)
	if t.columns[key] == "" || slices.ContainsFunc(t.rows, func(r row) bool { return r.cells[key] != "" && r.cells[fieldID] != "" }) {
		return false
	}
	for _, r := range t.rows {
		r.cells[key] += r.cells[fieldID]
	}
	return true
}

// readObjects fills the table, and also returns each row whole. A delimited row is an object of strings.
func (t *table) readObjects() (objects []jsontext.Value, err error) {
	text, err := readText(t.path, maxFileBytes)
	switch {
	case err != nil:
		return nil, err
	case isJSON(t.path, text):
		t.json = true
		err = eachObject(t.path, text, func(line int, v jsontext.Value) error {
			objects = append(objects, v)
			return t.addObject(line, v)
		})
	case len(text) > 0:
		objects, err = t.readRecordsAsObjects(unixLines(text))
	}
	if err == nil && objects == nil {
		err = fmt.Errorf("%s has no cases", t.path)
	}
	return objects, err
}

func (t *table) readRecordsAsObjects(text []byte) (objects []jsontext.Value, err error) {
	s, err := t.findSheet(text)
	if err != nil {
		return nil, err
	}
	var keys []string
	err = t.eachRecord(s, func(line int, header, cells []string) error {
		if keys == nil {
			keys = t.readHeader(s.above+1, header)
		}
		fields := map[string]string{}
		for i, name := range header {
			if name == "" {
				continue
			}
			if err := t.use(keys[i], name); err != nil {
				return err
			}
			fields[name] = cells[i]
		}
		object, err := jsonv2.Marshal(fields, jsonv2.Deterministic(true))
		objects = append(objects, object)
		return cmp.Or(err, t.add(t.rowOf(line, keys, cells)))
	})
	return objects, err
}

// valueAt returns the value whose folded dotted path is the key, or nil.
func valueAt(v jsontext.Value, key string) jsontext.Value {
	for name, value := range members(v) {
		name = fold(name)
		if name == key {
			return value
		}
		if len(key) > len(name) && key[:len(name)+1] == name+"." {
			if inner := valueAt(value, key[len(name)+1:]); inner != nil {
				return inner
			}
		}
	}
	return nil
}
