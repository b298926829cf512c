package schedules_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure/tenure/internal/runs/schedules"
	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestCronMeansWhatItDoesInCrontab(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ cron, zone, from, want string }{
		{"0 9 13 * 5", "", "2040-03-08T00", "03-09T09:00 03-13T09:00 03-16T09:00"}, // The 13th, and Fridays too.
		{"0 9 * * 6-7", "", "2040-03-08T00", "03-10T09:00 03-11T09:00 03-17T09:00"},
		{"30 2 * * *", "Europe/Paris", "2040-03-24T00", "03-24T01:30 03-25T01:00 03-26T00:30"}, // The 25th has no 02:30.
		{"30 2 * * *", "Europe/Paris", "2040-10-27T00", "10-27T00:30 10-28T00:30 10-29T01:30"}, // The 28th has two.
		{"0,30 2 * * *", "Europe/Paris", "2040-10-27T12", "10-28T00:00 10-28T00:30 10-29T01:00"},
		{"30 * * * *", "Europe/Paris", "2040-10-28T00", "10-28T00:30 10-28T01:30 10-28T02:30"},
		{"30 1 * * *", "America/New_York", "2040-11-03T00", "11-03T05:30 11-04T05:30 11-05T06:30"},
		{"0 12 * * *", "America/New_York", "2040-12-30T00", "12-30T17:00 12-31T17:00 01-01T17:00"},
	} {
		from, err := time.Parse("2006-01-02T15", c.from)
		Check(t, err)
		times, err := schedules.Times(c.cron, c.zone, from, from.AddDate(0, 0, 10))
		Check(t, err)
		var got []string
		for _, at := range times[:3] {
			got = append(got, at.Format("01-02T15:04"))
		}
		Equal(t, strings.Join(got, " "), c.want)
	}
}

func TestTemporalHasEveryTimeOfASchedule(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	temporal := s.Temporal().WorkflowService()
	// At any time of the year, the clocks of one of these next go forward and those of the other back.
	for _, zone := range []string{"Europe/Paris", "Australia/Sydney"} {
		for _, cron := range []string{"*/20 2 * * *", "0 9 13 * 5"} {
			s.Do("PUT /v1/schedules/s", Object{"handler": "echo", "cron": cron, "timezone": zone, "paused": true}).Want(200)
			location, err := time.LoadLocation(zone)
			Check(t, err)
			from := time.Now()
			until := schedules.ChangeAfter(from, location).AddDate(0, 0, 10)
			from = slices.MaxFunc([]time.Time{from, until.AddDate(0, 0, -40)}, time.Time.Compare)
			found, err := temporal.ListScheduleMatchingTimes(t.Context(), &workflowservice.ListScheduleMatchingTimesRequest{
				Namespace: "default", ScheduleId: inTemporal(s), StartTime: timestamppb.New(from), EndTime: timestamppb.New(until),
			})
			Check(t, err)
			times, err := schedules.Times(cron, zone, from, until)
			Check(t, err)
			Equal(t, len(times) > 0, true)
			Equal(t, slices.DeleteFunc(times, func(at time.Time) bool {
				return slices.ContainsFunc(found.StartTime, func(other *timestamppb.Timestamp) bool { return other.AsTime().Equal(at) })
			}), []time.Time{})
			remove(s, "s")
		}
	}
}
