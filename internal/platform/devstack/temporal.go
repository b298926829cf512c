package devstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/mod/semver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Temporal is a running Temporal development server.
type Temporal struct {
	Process
	state state
}

// Address is where clients connect.
func (t *Temporal) Address() string { return loopback(t.state.Port) }

// UIURL is the address of Temporal's web UI.
func (t *Temporal) UIURL() string { return "http://" + loopback(t.state.UIPort) }

// StartTemporal starts the folder's Temporal, with keyword search attributes of the given names.
func StartTemporal(ctx context.Context, o Options, attributes ...string) (*Temporal, error) {
	t := &Temporal{Process: Process{name: "temporal", dir: o.Dir}}
	program, err := findTemporal(ctx, o.Notices)
	if err != nil {
		return nil, err
	}
	if err := t.prepare(ctx, program); err != nil {
		return nil, err
	}
	args := []string{
		"server", "start-dev", "--ip", "127.0.0.1", "--port", strconv.Itoa(t.state.Port), "--db-filename", t.file(".db"),
		"--log-level", "error", "--sqlite-pragma", "journal_mode=WAL",
		// With more partitions, a queue's one poller often waits on the wrong one.
		"--dynamic-config-value", "matching.numTaskqueueReadPartitions=1",
		"--dynamic-config-value", "matching.numTaskqueueWritePartitions=1",
		"--dynamic-config-value", "matching.enableFairness=true",
		// Tasks that were queued before fairness was on would otherwise never be given out.
		"--dynamic-config-value", "matching.enableMigration=true",
		// The one history shard would otherwise look for its tasks 20 times a second.
		"--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000",
		"--dynamic-config-value", "history.timerProcessorMaxPollRPS=1000",
		// SQLite writes one thing at a time, and a task that finds a poller has one second to be written as started.
		// In a burst, the default of 512 tasks at once would make each other miss it, again and again.
		"--dynamic-config-value", "history.transferProcessorSchedulerWorkerCount=8",
		"--dynamic-config-value", "history.timerProcessorSchedulerWorkerCount=8",
		"--dynamic-config-value", "history.visibilityProcessorSchedulerWorkerCount=4",
	}
	for _, name := range attributes {
		args = append(args, "--search-attribute", name+"=Keyword")
	}
	if o.Scratch {
		args = append(args, "--headless", "--sqlite-pragma", "synchronous=OFF", "--sqlite-pragma", "cache_size=-200000",
			// Each test has queues of its own, and the server would keep metrics for every one.
			"--dynamic-config-value", "metrics.breakdownByTaskQueue=false",
			// Many tests use the server at once, and it would otherwise throttle their listings.
			"--dynamic-config-value", "frontend.namespaceRPS.visibility=1000",
			"--dynamic-config-value", "history.visibilityProcessorMaxPollRPS=1000",
			// Deleting a workflow waits for these intervals, which are half a minute by default.
			"--dynamic-config-value", `history.transferProcessorUpdateAckInterval="2s"`,
			"--dynamic-config-value", `history.visibilityProcessorUpdateAckInterval="2s"`)
	} else {
		args = append(args, "--ui-port", strconv.Itoa(t.state.UIPort))
	}
	t.command = func() (*exec.Cmd, error) { return exec.Command(program, args...), nil }
	t.ready = func(ctx context.Context) error {
		if !o.Scratch {
			ui, err := net.Dial("tcp", loopback(t.state.UIPort))
			if err != nil {
				return err
			}
			ui.Close()
		}
		return t.probe(ctx)
	}
	return t, t.Start(ctx)
}

var versionNumber = regexp.MustCompile(`Server (\d+\.\d+)`)

func (t *Temporal) prepare(ctx context.Context, program string) error {
	lock, err := t.claim(ctx) // An orphan may hold the ports.
	if err != nil {
		return err
	}
	defer lock.Close()
	if t.state, err = loadState(t.file(".json")); err != nil {
		return err
	}
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	match := versionNumber.FindSubmatch(output)
	if match == nil {
		return errors.Join(fmt.Errorf("%s does not say which Temporal server it holds", program), err)
	}
	version := "v" + string(match[1])
	if semver.Compare(version, t.state.Version) < 0 {
		return fmt.Errorf("%s was made by Temporal server %s, and %s holds the older %s: upgrade it, or use another --dir",
			t.dir, t.state.Version, program, version)
	}
	t.state.Version = version
	if t.state.Port, err = FreePort(t.state.Port); err != nil {
		return err
	}
	if t.state.UIPort, err = FreePort(t.state.UIPort); err != nil {
		return err
	}
	return t.state.save(t.file(".json"))
}

func (t *Temporal) probe(ctx context.Context) error {
	conn, err := grpc.NewClient(t.Address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err = workflowservice.NewWorkflowServiceClient(conn).DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
	return err
}

func findTemporal(ctx context.Context, notices io.Writer) (string, error) {
	if program, err := exec.LookPath("temporal"); err == nil {
		return program, nil
	}
	packaged, built := cached("temporal-1.7.0"), cached("temporal-1.5.1")
	for _, cache := range []cached{packaged, built} {
		if cache.installed() {
			return cache.path("bin", "temporal"), nil
		}
	}
	if installer := packaged.conda(ctx, "temporalio-cli=1.7.0"); installer != nil {
		return packaged.path("bin", "temporal"), packaged.install(ctx, notices, "the Temporal CLI from conda-forge", installer)
	}
	if _, err := exec.LookPath("go"); err != nil {
		return "", errors.New("there is no temporal program, and neither conda nor go to install it: put the Temporal CLI on PATH, or set TENURE_TEMPORAL_ADDRESS")
	}
	installer := exec.CommandContext(ctx, "go", "install", "github.com/temporalio/cli/cmd/temporal@v1.5.1")
	installer.Env = append(os.Environ(), "GOBIN="+built.path("bin"))
	return built.path("bin", "temporal"), built.install(ctx, notices, "the Temporal CLI from source, which takes about ten minutes,", installer)
}
