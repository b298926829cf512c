package schedules

import "time"

// Times lists the times of a cron expression between two moments.
func Times(cron, timezone string, from, until time.Time) (times []time.Time, err error) {
	t, err := parseTiming(cron, 0, timezone, from)
	for at := from; err == nil; times = append(times, at) {
		if at = t.next(at); !at.Before(until) {
			break
		}
	}
	return times, err
}

// ChangeAfter is the next change of a zone's clocks.
var ChangeAfter = changeAfter
