package sdk_test

import (
	"os/exec"
	"syscall"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestConsumersPassMypy(t *testing.T) {
	t.Parallel()
	succeed(t, Python(t, nil, "-m", "mypy", "--strict", "--cache-dir", Root(".tools", "mypy-cache"),
		Root("sdk/python/tests/consumer.py"), Root("examples/python")))
}

// tsc runs the compiler as strictly as a user may have set it.
func tsc(t *testing.T, args ...string) {
	t.Helper()
	succeed(t, Node(t, nil, append([]string{
		Root("sdk/typescript/node_modules/.bin/tsc"), "--strict", "--exactOptionalPropertyTypes", "--module", "nodenext", "--target", "es2022",
	}, args...)...))
}

func TestConsumersPassTscForNodeAndForBrowsers(t *testing.T) {
	t.Parallel()
	NodeProject(t, "sdk/typescript/test")
	const consumer = "sdk/typescript/test/consumer.ts"
	tsc(t, "--noEmit", "--lib", "es2022", "--types", "node", "--typeRoots", Root("sdk/typescript/node_modules/@types"), consumer)
	tsc(t, "--noEmit", "--lib", "es2022,dom", consumer)
}

func TestAISDKConsumersPassTsc(t *testing.T) {
	t.Parallel()
	NodeProject(t, "sdk/typescript/test", "examples/typescript")
	tsc(t, "--noEmit", "--skipLibCheck", "--allowImportingTsExtensions", "--types", "node", "--typeRoots", Root("sdk/typescript/node_modules/@types"),
		"sdk/typescript/test/ai-consumer.ts", "examples/typescript/support.ts")
}

func TestExamplesRefundAnOrder(t *testing.T) {
	t.Parallel()
	// With -S, Python sees the standard library and the wheel, and no other package.
	python := func(file string) func(*testing.T, []string) *exec.Cmd {
		return func(t *testing.T, env []string) *exec.Cmd { return Python(t, env, "-S", Root("examples/python", file)) }
	}
	typescript := func(name string) func(*testing.T, []string) *exec.Cmd {
		return func(t *testing.T, env []string) *exec.Cmd {
			NodeProject(t, "examples/typescript")
			tsc(t, "examples/typescript/"+name+".ts")
			return Node(t, env, "examples/typescript/"+name+".js")
		}
	}
	golang := func(t *testing.T, env []string) *exec.Cmd {
		binary, err := Build("examples/go")
		Check(t, err)
		return Command(env, binary)
	}
	for language, example := range map[string]struct {
		worker, starter func(*testing.T, []string) *exec.Cmd
	}{
		"python":     {python("refund.py"), python("start_refund.py")},
		"typescript": {typescript("refund"), typescript("start-refund")},
		"go":         {golang, python("start_refund.py")},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			s := NewWorking(t)
			worker := Spawn(t, example.worker(t, s.Env()))
			worker.Await("serving")
			Equal(t, succeed(t, example.starter(t, s.Env())), "Refund 12.5 to customer 17?\nrefunded\n")
			Contains(t, worker.Output(), "refunding 12.5 for order A-1")
			worker.Signal(syscall.SIGINT)
			Equal(t, worker.Wait(), 0)
		})
	}
}
