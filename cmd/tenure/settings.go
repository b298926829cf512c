package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/limits"
	"github.com/tenure/tenure/internal/server"
)

const isSetting = "setting"

// settingsOn adds flags that can also be given as TENURE_* variables. A flag that
// is one command's argument, such as --status, is not a setting.
func settingsOn(flags *pflag.FlagSet, declare func(*pflag.FlagSet)) {
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	declare(own)
	own.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{isSetting: nil} })
	flags.AddFlagSet(own)
}

func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "TENURE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if _, ok := f.Annotations[isSetting]; !ok || f.Changed || os.Getenv(name) == "" {
			return
		}
		if e := f.Value.Set(os.Getenv(name)); e != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, e))
		}
	})
	return err
}

func databaseFlag(f *pflag.FlagSet, url *string) {
	f.StringVar(url, "database-url", "", "Postgres `URL`")
}

// roleSettings are the settings of serve, worker and dev.
type roleSettings struct {
	server.Settings
	logLevel slog.Level
	logJSON  bool
}

func newRoleSettings() *roleSettings { return &roleSettings{Settings: server.DefaultSettings()} }

// sharedFlags are those that a frontend and a worker of one installation should agree on.
func (s *roleSettings) sharedFlags(f *pflag.FlagSet) {
	databaseFlag(f, &s.DatabaseURL)
	t := &s.Temporal
	f.StringVar(&t.Address, "temporal-address", t.Address, "Temporal's `HOST:PORT`")
	f.StringVar(&t.Namespace, "temporal-namespace", t.Namespace, "the Temporal `namespace` of all runs")
	f.StringVar(&t.TaskQueue, "task-queue", t.TaskQueue, "Tenure's own task `queue`, and the prefix of its handlers' queues")
	f.Var(&bounded{&t.RolloverEvents, 10}, "rollover-events", "length of history at which a run's workflow continues as new")
	f.BoolVar(&s.Examples, "examples", s.Examples, "offer the handlers echo, countdown and approval")
	f.DurationVar(&s.DrainTimeout, "drain-timeout", s.DrainTimeout, "how long requests and steps in flight get to finish at shutdown")
	f.TextVar(&s.logLevel, "log-level", s.logLevel, "least `level` to log: debug, info, warn or error")
	f.BoolVar(&s.logJSON, "log-json", false, "log JSON lines instead of text")
	limitFlags(f, &s.Limits)
}

func (s *roleSettings) frontendFlags(f *pflag.FlagSet) {
	f.BoolVar(&s.Preview, "preview", s.Preview, "serve operations that are marked as preview")
	f.StringVar(&s.Temporal.UIURL, "temporal-ui-url", "", "the Temporal UI's `URL`, for a run's temporal_url")
	f.BoolVar(&s.ReplaceHandlers, "replace-handlers", s.ReplaceHandlers, "let a handler's schemas change without a new version")
	f.StringSliceVar(&s.TaskQueues, "allow-task-queue", s.TaskQueues, "`TENANT:QUEUE` on which that tenant's own workflows may be handlers; QUEUE may be *")
}

func (s *roleSettings) workerFlags(f *pflag.FlagSet) {
	f.Var(&bounded{&s.Concurrency, 1}, "concurrency", "built-in handlers and jobs that run at once")
}

func (s *roleSettings) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: s.logLevel}
	if s.logJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func limitFlags(f *pflag.FlagSet, l *limits.Limits) {
	for field, value := range reflect.ValueOf(l).Elem().Fields() {
		doc := field.Tag.Get("doc")
		f.Var(&bounded{value.Addr().Interface().(*int), 1}, "max-"+strings.ReplaceAll(field.Tag.Get("json"), "_", "-"),
			"limit on the "+strings.ToLower(doc[:1])+strings.TrimSuffix(doc[1:], "."))
	}
}

// bounded is a flag for a whole number with a least value.
type bounded struct {
	value *int
	least int
}

func (b *bounded) Type() string   { return "int" }
func (b *bounded) String() string { return strconv.Itoa(*b.value) }

func (b *bounded) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < b.least {
		return fmt.Errorf("%q is not a whole number of at least %d", text, b.least)
	}
	*b.value = n
	return nil
}
