package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/internal/eval/report"
	"github.com/tenure/tenure/internal/eval/resultfile"
)

type compareOptions struct {
	compare.Options
	files   resultfile.Options
	json    bool
	outputs []string
}

func compareCommand() *cobra.Command {
	var o compareOptions
	cmd := &cobra.Command{
		Use: "compare OLD NEW [NEW...]", Short: "Say whether new evaluation results are better than old ones",
		Long: "Say whether new evaluation results are better than old ones. It needs no server.\n\n" +
			"It reads the files of Inspect AI, promptfoo, lm-evaluation-harness and SWE-bench, and CSV, TSV, JSON Lines\n" +
			"or a JSON array with an id and a score. One promptfoo file may hold all sides: its first prompt is the old one.\n\n" +
			"It exits 0 for better or no_worse, 3 for worse, 4 for undecided and 1 on an error.",
		Example: "  tenure compare main.eval branch.eval --no-worse-than 0.02 -o comment.md",
		RunE:    func(_ *cobra.Command, paths []string) error { return o.run(paths) },
	}
	f := cmd.Flags()
	f.Float64Var(&o.Delta, "delta", 0.05, "the most `chance` that either bound is wrong")
	f.Float64Var(&o.NoWorseThan, "no-worse-than", 0, "also pass if the mean score is shown to fall by less than `M`, on the scale of 0 to 1")
	f.BoolVar(&o.AllowUndecided, "allow-undecided", false, "exit 0 if undecided, unless scores are missing that could hide a loss")
	f.BoolVar(&o.IgnoreMissing, "ignore-missing", false, "leave out the scores that are missing, instead of allowing for the worst")
	f.StringVar(&o.Slice, "slice", "", "also compare the cases of each value of `FIELD`, and exit 3 if any is worse")
	f.BoolVar(&o.json, "json", false, "print JSON")
	f.StringArrayVarP(&o.outputs, "output", "o", nil, "also write a report to `FILE`, which ends in .md or .html; may be repeated")
	resultFlags(f, &o.files)
	return cmd
}

// resultFlags settle what a file of results leaves open.
func resultFlags(f *pflag.FlagSet, o *resultfile.Options) {
	o.Columns, o.Where = map[string]string{}, map[string][]string{}
	f.Var(assignments(o.Columns), "column", "read a field from a column of another name, or a dotted path: `FIELD=NAME`")
	f.StringVar(&o.Metric, "metric", "", "the `NAME` of the score, where a file has several")
	f.Var(&o.Scale, "scale", "the scores that stand for 0 and 1: `LOW..HIGH`")
	f.Func("where", "keep only the rows with this value, or with any of those given for the field: `FIELD=VALUE`", func(text string) error {
		field, value, found := strings.Cut(text, "=")
		if !found || field == "" {
			return errors.New("must be a field, = and a value")
		}
		o.Where[field] = append(o.Where[field], value)
		return nil
	})
}

func isMarkdown(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".md" || extension == ".markdown"
}

func (o *compareOptions) check(paths []string) error {
	if len(paths) == 0 {
		return errors.New("give the old results and the new: tenure compare OLD NEW")
	}
	if sound := o.Delta >= 1e-9 && o.Delta < 0.5; !sound {
		return fmt.Errorf("--delta is %g, and must be from 1e-9 to below 0.5", o.Delta)
	}
	if sound := o.NoWorseThan >= 0 && o.NoWorseThan < 1; !sound {
		return fmt.Errorf("--no-worse-than is %g, and must be from 0 to below 1: two points in a hundred are 0.02", o.NoWorseThan)
	}
	for _, path := range o.outputs {
		if extension := strings.ToLower(filepath.Ext(path)); !isMarkdown(path) && extension != ".html" && extension != ".htm" {
			return fmt.Errorf("-o %s: the name must end in .md or .html", path)
		}
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("-o %s: %w", path, err)
		}
	}
	return nil
}

func (o *compareOptions) run(paths []string) error {
	if err := o.check(paths); err != nil {
		return err
	}
	o.files.Slice = o.Slice
	arms, notes, err := o.files.ReadArms(paths)
	if err != nil {
		return err
	}
	c, err := compare.Compare(arms[0], arms[1:], o.Options)
	if err != nil {
		return err
	}
	c.Notes = notes
	view := report.Comparison{Comparison: c}
	for _, path := range o.outputs {
		write := view.WriteHTML
		if isMarkdown(path) {
			write = view.WriteMarkdown
		}
		var page bytes.Buffer
		if err := write(&page); err != nil {
			return err
		}
		if err := os.WriteFile(path, page.Bytes(), 0o644); err != nil {
			return err
		}
	}
	if o.json {
		err = printComparison(c)
	} else {
		err = view.WriteText(os.Stdout)
	}
	if code := c.Results[0].ExitCode; err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

func printComparison(c *compare.Comparison) error {
	for _, note := range c.Notes {
		notice("%s", note)
	}
	out := remote{json: true}
	if len(c.Results) == 1 {
		return out.show(c.Results[0])
	}
	type candidate struct {
		Name string `json:"name"`
		*compare.Result
		CloseToBest bool `json:"close_to_best"`
	}
	ranked := struct {
		Verdict    compare.Verdict `json:"verdict"`
		Candidates []candidate     `json:"candidates"`
	}{Verdict: c.Results[0].Verdict}
	for _, r := range c.Results {
		ranked.Candidates = append(ranked.Candidates, candidate{strings.ToValidUTF8(r.Arm.Name, "\uFFFD"), r, r.CloseToBest})
	}
	return out.show(ranked)
}
