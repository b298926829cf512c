package resultfile

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"
)

func (t *table) readInspectLog(log object) error {
	t.format = inspect
	t.noteInspectStatus(cellOf(log["status"]))
	for _, sample := range members(log["samples"]) {
		if err := t.addInspectSample(sample); err != nil {
			return err
		}
	}
	if t.rows == nil {
		return fmt.Errorf("%s is an Inspect log with no samples: run the task without --no-log-samples", t.path)
	}
	return nil
}

func (t *table) noteInspectStatus(status string) {
	if status != "" && status != "success" {
		t.notes = append(t.notes, fmt.Sprintf("%s has the status %.40q, so it may lack cases.", t.path, status))
	}
}

// readInspectArchive reads a .eval file.
func (t *table) readInspectArchive(content []byte) error {
	t.format, t.json = inspect, true
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return fmt.Errorf("%s is a damaged or unfinished zip file, so save a spreadsheet as CSV, and a log again: %w", t.path, err)
	}
	archive.RegisterDecompressor(zstd.ZipMethodWinZip, zstd.ZipDecompressor())
	// A sample that was written again has two entries, and the later one counts.
	entries := map[string]*zip.File{}
	// The zip reader fails an entry that is longer than it declares, so the declared sizes are a safe bound.
	var unpacked uint64
	for _, f := range archive.File {
		if f.Name != "header.json" && (!strings.HasPrefix(f.Name, "samples/") || !strings.HasSuffix(f.Name, ".json")) {
			continue
		}
		if f.UncompressedSize64 > maxFileBytes {
			return fmt.Errorf("%s: %.200q unpacks to more than %d MiB", t.path, f.Name, maxFileBytes>>20)
		}
		if unpacked += f.UncompressedSize64; unpacked > maxUnpackedBytes {
			return fmt.Errorf("%s unpacks to more than %d GiB", t.path, maxUnpackedBytes>>30)
		}
		entries[f.Name] = f
	}
	status := "started"
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		err := readEntry(fmt.Sprintf("%s: %.200q", t.path, name), entries[name], func(_ int, v jsontext.Value) error {
			if name == "header.json" {
				status = cellOf(find(v, "status"))
				return nil
			}
			return t.addInspectSample(v)
		})
		if err != nil {
			return err
		}
	}
	if t.noteInspectStatus(status); t.rows == nil {
		return fmt.Errorf("%s is a zip file with no samples of an Inspect log: unpack an archive, and save a spreadsheet as CSV UTF-8", t.path)
	}
	return nil
}

func readEntry(name string, f *zip.File, visit func(int, jsontext.Value) error) error {
	entry, err := f.Open()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer entry.Close()
	text, err := io.ReadAll(entry)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return eachObject(name, mendNumbers(text), visit)
}

func (t *table) addInspectSample(v jsontext.Value) error {
	sample := objectOf(v)
	r := t.rowOfObject(place{path: t.path, id: cellOf(sample["id"])}, v)
	// Inspect moves a long text to the attachments.
	text := func(v jsontext.Value) string {
		text := messageText(v)
		if hash, moved := strings.CutPrefix(text, "attachment://"); moved {
			text = cmp.Or(cellOf(find(sample["attachments"], hash)), text)
		}
		return clip(text)
	}
	t.set(r, fieldID, r.at.id)
	t.set(r, fieldEpoch, cellOf(sample["epoch"]))
	t.set(r, fieldInput, text(sample["input"]))
	t.set(r, fieldOutput, cmp.Or(text(find(sample["output"], "completion")), text(find(sample["output"], "choices", "0", "message"))))
	t.set(r, fieldError, clip(cmp.Or(cellOf(find(sample["error"], "message")), cellOf(sample["error"]))))
	t.set(r, fieldSeconds, cellOf(sample["total_time"]))
	t.set(r, fieldTokens, sumOver(sample["model_usage"], "total_tokens"))
	t.set(r, fieldCost, sumOver(sample["model_usage"], "total_cost"))
	if bytes.Contains(sample["events"], []byte(`"cache"`)) {
		for _, event := range members(sample["events"]) {
			if cellOf(find(event, "cache")) == "read" {
				t.set(r, fieldCached, "true")
			}
		}
	}
	for scorer, score := range members(sample["scores"]) {
		value := find(score, "value")
		switch reason := cellOf(find(score, "reason")); {
		case reason == "grader_failed" || reason == "scoring_failed":
		case value.Kind() == '{':
			for part, value := range members(value) {
				t.setMetric(r, scorer+"."+part, cellOf(value))
			}
		default:
			t.setMetric(r, scorer, cellOf(value))
		}
	}
	return t.add(r)
}

// sumOver adds up a number over the models that a sample used. It is "" unless each has it.
func sumOver(usage jsontext.Value, name string) (cell string) {
	total := 0.0
	for _, model := range members(usage) {
		n, known := numberOf(find(model, name))
		if !known {
			return ""
		}
		total += n
		cell = strconv.FormatFloat(total, 'g', -1, 64)
	}
	return cell
}
