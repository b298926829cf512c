package schedules

import (
	"cmp"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"github.com/robfig/cron/v3"
	"go.temporal.io/sdk/client"

	"github.com/tenure/tenure/internal/platform/problem"
)

// timing is when a schedule fires: by a calendar, or else at intervals. Its first time is after since.
type timing struct {
	calendar *cron.SpecSchedule
	every    time.Duration
	since    time.Time
}

func parseTiming(expression string, everySeconds int, timezone string, since time.Time) (timing, error) {
	t := timing{every: time.Duration(everySeconds) * time.Second, since: since.Truncate(time.Second)}
	switch {
	case (expression == "") == (everySeconds == 0):
		return t, problem.Invalid("cron", "a schedule needs exactly one of cron and every_seconds")
	case expression == "" && timezone != "":
		return t, problem.Invalid("timezone", "goes only with cron")
	case expression == "":
		return t, nil
	}
	zone, err := time.LoadLocation(cmp.Or(timezone, "UTC"))
	if err != nil || timezone == "Local" {
		return t, problem.Invalid("timezone", "%q is not an IANA time zone, such as Europe/Paris", timezone)
	}
	if t.calendar, err = parseCron(expression); err != nil {
		return t, err
	}
	if t.calendar.Location = zone; t.next(since).IsZero() {
		return t, problem.Invalid("cron", "%q names no time in the next five years", expression)
	}
	return t, nil
}

func parseCron(expression string) (*cron.SpecSchedule, error) {
	fields := strings.Fields(expression)
	switch {
	case strings.Contains(expression, "="):
		return nil, problem.Invalid("cron", "may not name a time zone: set timezone")
	case strings.Contains(expression, "@every"):
		return nil, problem.Invalid("cron", "may not be an interval: set every_seconds")
	case len(fields) == 5:
		fields[4] = sundayAsZero(fields[4])
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, problem.Invalid("cron", "%q is not minute, hour, day of month, month and day of week: %v", expression, err)
	}
	return parsed.(*cron.SpecSchedule), nil
}

// sundayAsZero rewrites the 7 that crontab takes for Sunday and the parser does not.
func sundayAsZero(days string) string {
	list := strings.Split(days, ",")
	for i, day := range list {
		if from, toSunday := strings.CutSuffix(day, "-7"); day == "7" || day == "7-7" {
			list[i] = "0"
		} else if toSunday {
			list[i] = from + "-6,0"
		}
	}
	return strings.Join(list, ",")
}

// next returns the first time after the given one, or zero if there is none.
func (t timing) next(after time.Time) time.Time {
	if after.Before(t.since) {
		after = t.since
	}
	if t.calendar != nil {
		return nextOnClock(t.calendar, after).UTC()
	}
	return t.since.Add((after.Sub(t.since)/t.every + 1) * t.every).UTC()
}

// nextOnClock treats a change of the clocks as cron does. What fires in every hour goes by real time. Anything
// else fires once: at the change if its time is skipped, and at the first of the two if its time is repeated.
func nextOnClock(c *cron.SpecSchedule, after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	next := c.Next(after)
	if c.Hour&everyHour == everyHour {
		return next
	}
	// A change is at most two hours, so after may lie in the repeat of one that has passed.
	for change := changeAfter(after.Add(-2*time.Hour), c.Location); !change.IsZero() && !change.After(next); change = changeAfter(change, c.Location) {
		_, before := change.Add(-time.Second).Zone()
		_, since := change.Zone()
		jump := time.Duration(since-before) * time.Second
		unchanged := *c
		unchanged.Location = time.FixedZone("", before)
		if change.After(after) && unchanged.Next(change.Add(-time.Second)).Before(change.Add(jump)) {
			return change
		}
		if next.Before(change.Add(-jump)) {
			next = c.Next(change.Add(-jump - time.Second))
		}
	}
	return next
}

// changeAfter returns the next change of a zone's clocks, or zero if there is none.
func changeAfter(at time.Time, zone *time.Location) time.Time {
	_, offset := at.In(zone).Zone()
	// Go also ends a zone with each year, where it works from a rule.
	for range 3 {
		_, at = at.In(zone).ZoneBounds()
		if _, other := at.Zone(); at.IsZero() || other != offset {
			return at
		}
	}
	return time.Time{}
}

func (t timing) includes(at time.Time) bool { return t.next(at.Add(-time.Second)).Equal(at) }

// spec gives Temporal the times from a moment on, and perhaps others, which Fire ignores. Temporal's own
// parser would take a day of the month and a day of the week to mean days that are both, where crontab takes either.
func (t timing) spec(from time.Time) client.ScheduleSpec {
	if t.calendar == nil {
		offset := time.Duration(t.since.Unix()%int64(t.every.Seconds())) * time.Second
		return client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: t.every, Offset: offset}}}
	}
	const star = 1 << 63 // The parser's mark on a field that is *.
	c, spec := t.calendar, client.ScheduleSpec{TimeZoneName: t.calendar.Location.String()}
	days := [][2]uint64{{c.Dom, c.Dow}}
	if (c.Dom|c.Dow)&star == 0 {
		days = [][2]uint64{{c.Dom, ^uint64(0)}, {^uint64(0), c.Dow}}
	}
	for _, d := range days {
		spec.Calendars = append(spec.Calendars, client.ScheduleCalendarSpec{
			Minute: ranges(c.Minute, 0, 59), Hour: ranges(c.Hour, 0, 23), Month: ranges(c.Month, 1, 12),
			DayOfMonth: ranges(d[0], 1, 31), DayOfWeek: ranges(d[1], 0, 6),
		})
	}
	// Temporal leaves out some times around a change of the clocks, so each is also given as one interval from 1970.
	if change := changeAfter(from, c.Location); !change.IsZero() {
		for at := t.next(change.Add(-2 * time.Hour)); !at.IsZero() && at.Before(change.Add(3*time.Hour)); at = t.next(at) {
			spec.Intervals = append(spec.Intervals, client.ScheduleIntervalSpec{Every: at.Sub(time.Unix(0, 0))})
		}
	}
	return spec
}

func ranges(bits uint64, first, last int) (list []client.ScheduleRange) {
	for i := first; i <= last; i++ {
		switch n := len(list); {
		case bits&(1<<i) == 0:
		case n > 0 && list[n-1].End == i-1:
			list[n-1].End = i
		default:
			list = append(list, client.ScheduleRange{Start: i, End: i})
		}
	}
	return list
}
