package docs_test

import (
	"encoding/json"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure/tenure/internal/access/authn"
	"github.com/tenure/tenure/internal/data/providers"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// TestSnippets runs each page's code against a server of its own.
//
// The files in testdata/PAGE supply what the fragments assume, and assert what they did. In them a line
// such as "# snippet sh 2" stands for the page's second sh block. One named worker-HANDLER is started first,
// and stays up. Once it serves that handler, its last, the others run in the order of their names and must
// succeed. A page without check.sh.txt has its sh blocks run in order.
func TestSnippets(t *testing.T) {
	for _, p := range pages(t, "docs/*.md") {
		name := strings.TrimSuffix(filepath.Base(p.path), ".md")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			workers, checks := p.programs(t, Root("docs", "testdata", name), dir)
			for _, b := range p.blocks {
				if !b.used && !b.notRun && !slices.Contains([]string{"json", "yaml", "text"}, b.language) {
					t.Errorf("%s:%d: nothing runs this block: put the line \"# snippet %s\" in a file of docs/testdata/%s", p.path, b.line, b.name, name)
				}
			}
			if t.Failed() || len(checks) == 0 {
				return
			}
			term := newTerminal(t, dir)
			for _, file := range workers {
				handler := strings.TrimSuffix(strings.TrimPrefix(file, "worker-"), filepath.Ext(file))
				term.start(term.command(file)...).Await(handler + " version")
			}
			for _, file := range checks {
				term.succeed(term.command(file)...)
			}
		})
	}
}

var marker = regexp.MustCompile(`(?m)^([ \t]*)(?:#|//) snippet (.+)\n`)

// programs writes the page's programs into dir, and returns their names.
func (p *page) programs(t *testing.T, templates, dir string) (workers, checks []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(templates, "*.txt"))
	Check(t, err)
	for _, path := range paths {
		file := strings.TrimSuffix(filepath.Base(path), ".txt")
		write(t, filepath.Join(dir, file), marker.ReplaceAllStringFunc(read(t, path), func(line string) (indented string) {
			match := marker.FindStringSubmatch(line)
			for code := range strings.Lines(p.use(t, match[2])) {
				indented += match[1] + code
			}
			return indented
		}))
		if strings.HasPrefix(file, "worker-") {
			workers = append(workers, file)
		} else {
			checks = append(checks, file)
		}
	}
	if slices.Contains(checks, "check.sh") {
		return workers, checks
	}
	script := ""
	for _, b := range p.blocks {
		if b.language == "sh" && !b.notRun {
			script += p.use(t, b.name)
		}
	}
	if script != "" {
		write(t, filepath.Join(dir, "check.sh"), script)
		checks = append(checks, "check.sh")
	}
	return workers, checks
}

// terminal is what a reader has beside "tenure dev": a folder like the checkout, the programs and the variables.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T, dir string) terminal {
	t.Helper()
	s := NewWorking(t, WithProviders(t, Object{"openai": Object{"base_url": NewProvider(t).URL}}),
		func(s *server.Settings) { s.TaskQueues = []string{"dev:baskets"} })
	s.Key = s.NewKey("dev", "dev", "*", "procedure_evaluate:default")
	exports := ""
	for _, variable := range s.Env() {
		exports += "export " + strings.Replace(variable, "=", "='", 1) + "'\n"
	}
	write(t, filepath.Join(dir, ".tenure", "env"), exports)

	bin := t.TempDir()
	python := Python(t, append(s.Env(), "PATH="+bin+":"+Root(".tools", "bin")+":"+os.Getenv("PATH")))
	Check(t, os.Symlink(python.Path, filepath.Join(bin, "python3")))
	Check(t, os.Symlink(Binary(t), filepath.Join(bin, "tenure")))
	for _, folder := range []string{"docs", "examples", "sdk"} {
		Check(t, os.Symlink(Root(folder), filepath.Join(dir, folder)))
	}
	return terminal{t, dir, python.Env}
}

// command compiles a program, if its language needs that, and returns what runs it.
func (term terminal) command(file string) []string {
	t := term.t
	t.Helper()
	switch filepath.Ext(file) {
	case ".sh":
		return []string{"bash", "-e", "-x", "-o", "pipefail", file}
	case ".py":
		return []string{"python3", file}
	case ".mts":
		modules := filepath.Join(term.dir, "node_modules")
		if _, err := os.Stat(modules); err != nil {
			Check(t, os.Symlink(filepath.Join(NodeProject(t), "node_modules"), modules))
		}
		tools := Root("sdk", "typescript", "node_modules")
		term.succeed("node", tools+"/.bin/tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022",
			"--lib", "es2022", "--types", "node", "--typeRoots", tools+"/@types", file)
		return []string{"node", strings.TrimSuffix(file, ".mts") + ".mjs"}
	case ".go":
		// The overlay puts the file in this module without writing to the checkout.
		pkg := "docs/testdata/" + filepath.Base(t.Name()) + "-" + strings.TrimSuffix(file, ".go")
		overlay, err := json.Marshal(Object{"Replace": Object{Root(pkg, "main.go"): filepath.Join(term.dir, file)}})
		Check(t, err)
		binary, err := Build(pkg, "-overlay", write(t, filepath.Join(term.dir, "overlay.json"), string(overlay)))
		Check(t, err)
		return []string{binary}
	}
	t.Fatalf("%s is not .sh, .py, .mts or .go", file)
	return nil
}

// start runs a command whose questions are answered "y". What it leaves in the background ends with the test.
func (term terminal) start(args ...string) *Process {
	term.t.Helper()
	answers, err := os.Open(write(term.t, filepath.Join(term.t.TempDir(), "answers"), strings.Repeat("y\n", 100)))
	Check(term.t, err)
	defer answers.Close()
	cmd := exec.Command("env", args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.SysProcAttr = term.dir, term.env, answers, &syscall.SysProcAttr{Setpgid: true}
	return Spawn(term.t, cmd)
}

func (term terminal) succeed(args ...string) {
	term.t.Helper()
	if code := term.start(args...).Wait(); code != 0 {
		term.t.Fatalf("%s exited with %d", args[len(args)-1], code)
	}
}

// setting writes a block to a file, as an operator would.
func setting(t *testing.T, page, name string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "setting"), readPage(t, Root("docs", page)).use(t, name))
}

func TestIdentityRulesLoad(t *testing.T) {
	config := authn.DefaultConfig()
	config.RulesFile = setting(t, "access.md", "yaml 1")
	_, err := authn.New(config, nil, slog.New(slog.DiscardHandler))
	Check(t, err)
}

func TestProvidersLoad(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "never sent")
	_, err := providers.New(nil, setting(t, "providers.md", "json 1"), slog.New(slog.DiscardHandler))
	Check(t, err)
}
