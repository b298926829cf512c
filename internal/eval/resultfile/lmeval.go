package resultfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// samplesFile matches the name that lm-eval gives a task's samples, with the task and the time of the run.
var samplesFile = regexp.MustCompile(`^samples_(.+?)(?:_(\d{4}-\d\d-\d\dT[\d.:-]+))?\.jsonl$`)

// readLMEvalFolder reads the samples of every task, in the folder and below it.
func (t *table) readLMEvalFolder() error {
	t.json = true
	var size int
	err := fs.WalkDir(os.DirFS(t.path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !samplesFile.MatchString(entry.Name()) {
			return err
		}
		path := filepath.Join(t.path, name)
		text, err := readText(path, maxFileBytes)
		if err != nil {
			return err
		}
		if size += len(text); size > maxUnpackedBytes {
			return fmt.Errorf("%s has more than %d GiB of samples", t.path, maxUnpackedBytes>>30)
		}
		return eachObject(path, mendNumbers(text), func(line int, v jsontext.Value) error {
			return t.addLMEvalSample(place{path: path, line: line}, v, name)
		})
	})
	if err == nil && t.rows == nil {
		err = fmt.Errorf("%s is a folder with no samples_*.jsonl of lm-eval: name a file", t.path)
	}
	return err
}

var lmEvalFields = []string{
	"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics", "doc_hash", "prompt_hash", "target_hash",
}

// addLMEvalSample takes the file's path within its folder, if a folder is being read.
func (t *table) addLMEvalSample(at place, v jsontext.Value, inFolder string) error {
	t.format = lmEval
	sample, r := objectOf(v), t.rowOfObject(at, v)
	id := cellOf(sample["doc_id"])
	if name := samplesFile.FindStringSubmatch(filepath.Base(at.path)); name != nil {
		t.set(r, "task", name[1])
		t.set(r, "run", name[2])
		if inFolder != "" && id != "" { // Each task numbers its documents from 0.
			id = name[1] + "/" + id
			t.set(r, "folder", filepath.Dir(inFolder))
		}
	}
	t.set(r, fieldID, id)
	t.set(r, "filter", cellOf(sample["filter"]))
	t.set(r, fieldInput, clip(cmp.Or(cellOf(find(sample["doc"], "question")), cellOf(sample["doc"]))))
	t.set(r, fieldOutput, clip(messageText(sample["resps"])))

	var metrics []string
	for _, name := range members(sample["metrics"]) {
		metrics = append(metrics, cellOf(name))
	}
	for name, value := range sample {
		// Older releases list no metrics. One that is computed over the corpus, such as BLEU, is an array here.
		if (slices.Contains(metrics, name) || (metrics == nil && !slices.Contains(lmEvalFields, name))) && !isNested(value) {
			t.setMetric(r, name, cmp.Or(cellOf(value), "null"))
		}
	}
	return t.add(r)
}
