package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

// watch looks for runs that stand still while nothing is down.
type watch struct {
	t        *testing.T
	db       *pgxpool.Pool
	temporal client.Client
	// scheduled is set once the workload has its schedule.
	scheduled bool
	calms     int
	longest   time.Duration
}

// sinceItCouldMove gives how long each open run has stood still since $1. It works out from the workload
// what a run is entitled to wait for, and does not ask the server why the run is held.
const sinceItCouldMove = `
SELECT id, handler || ' ' || status || ' ' || waits, created_at < $1, now() - greatest($1, updated_at, not_before,
	CASE WHEN status = 'running' THEN updated_at + lease_seconds * interval '1 second' END,
	(SELECT max(updated_at) FROM runs child WHERE parent_id = r.id),
	CASE WHEN handler = 'sync' AND attempt = 0 THEN (SELECT max(updated_at) FROM runs ahead WHERE handler = 'sync' AND attempt > 0) END,
	(SELECT min(CASE
		WHEN w->>'question' IS NOT NULL THEN now()
		WHEN w->>'event' IS NOT NULL AND NOT EXISTS (SELECT FROM run_events WHERE run_id = r.id) THEN now()
		ELSE (w->>'until')::timestamptz END) FROM json_array_elements(waits) w WHERE status = 'waiting' AND NOT cancel_requested))
FROM runs r WHERE ended_at IS NULL`

// sinceTheScheduleWasDue is the same for the next of the schedule's times, which is open until one that came after $1 has fired.
const sinceTheScheduleWasDue = `
SELECT name, 'a schedule that last fired for ' || fired, fired < $1, now() - greatest($1, fired + every_seconds * interval '1 second')
FROM schedules, coalesce((last_firing->>'at')::timestamptz, since) fired WHERE NOT deleted`

// untilOpenRunsEnd is called when everything is back. It returns once each run that was open then has ended, so that
// no later fault can be what gets one going again.
func (w *watch) untilOpenRunsEnd() {
	w.calms++
	back, query := time.Now(), sinceItCouldMove
	if w.scheduled {
		query += " UNION ALL " + sinceTheScheduleWasDue
	}
	for ; !w.t.Failed(); time.Sleep(300 * time.Millisecond) {
		var id, state, open string
		var earlier bool
		var still time.Duration
		rows, _ := w.db.Query(w.t.Context(), query, back)
		_, err := pgx.ForEachRow(rows, []any{&id, &state, &earlier, &still}, func() error {
			if w.longest = max(w.longest, still); still > *stillness {
				w.t.Errorf("%s has stood still for %v: %s\n%s", id, still, state, w.history(id))
			}
			if earlier {
				open = id
			}
			return nil
		})
		switch { // An error comes from a connection that a fault broke.
		case err == nil && open == "":
			return
		case time.Since(back) > 3*time.Minute:
			w.t.Errorf("the runs do not end (%v), such as %s:\n%s", err, open, w.history(open))
		}
	}
}

// history is what Postgres and then Temporal have of a run.
func (w *watch) history(id string) (text string) {
	_ = w.db.QueryRow(w.t.Context(), `SELECT string_agg(at::time || ' ' || entry, E'\n' ORDER BY seq) FROM run_history WHERE run_id = $1`, id).Scan(&text)
	for events := w.temporal.GetWorkflowHistory(w.t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return fmt.Sprint(text, "\n", err)
		}
		text += fmt.Sprintf("\n%s %s", event.GetEventTime().AsTime().Format(clock), event.GetEventType())
	}
	return text
}
