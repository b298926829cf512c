package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/maintenance"
)

func retentionFlags(f *pflag.FlagSet, r *maintenance.Retention) {
	f.Var((*age)(&r.Runs), "retain-runs", "how long an ended run is kept, with its checkpoints and artifacts, such as 90d or 12h (default for ever)")
	f.Var((*age)(&r.Traces), "retain-traces", "how long a trace is kept; 0 is for ever")
	f.Var((*age)(&r.Events), "retain-events", "how long a delivered outbox event is kept; 0 is for ever")
	f.Var((*age)(&r.Interval), "retention-interval", "how often what is older is deleted; 0 is never")
}

const day = 24 * time.Hour

// age is a flag for a duration that may also be whole days.
type age time.Duration

func (a *age) Type() string { return "duration" }

func (a *age) String() string {
	switch d := time.Duration(*a); {
	case d == 0:
		return "0"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	default:
		return d.String()
	}
}

func (a *age) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * day
	}
	if err != nil || (d != 0 && d < time.Second) {
		return fmt.Errorf("%q is not 0 or a duration of at least a second, such as 90d or 12h", text)
	}
	*a = age(d)
	return nil
}
