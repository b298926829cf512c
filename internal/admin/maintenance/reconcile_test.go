package maintenance_test

import (
	"testing"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	. "github.com/tenure/tenure/internal/test/testkit"
)

const reconcile = "POST /v1/maintenance/reconcile"

func TestReconcileEndsTerminatedRunsAndRestartsLostOnes(t *testing.T) {
	t.Parallel()
	s := New(t, WithTemporal(t)) // A worker would mend them by itself.
	sound, terminated, lost := s.Start("echo", 1), s.Start("echo", 2), s.Start("echo", 3)
	backdateRuns(s, "0")
	temporal := s.Temporal()
	Check(t, temporal.TerminateWorkflow(t.Context(), terminated, "", "by an operator"))
	_, err := temporal.WorkflowService().DeleteWorkflowExecution(t.Context(), &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: s.Settings.Temporal.Namespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: lost},
	})
	Check(t, err)
	Eventually(t, "Temporal has deleted the workflow", func() bool { return s.Do(reconcile, nil).Want(200).Raw("lost") == "1" })
	Equal(t, s.Do(reconcile+"?namespace=other", nil).Raw("checked"), "0")
	Equal(t, s.As("rival", "admin", "*").Do(reconcile, Object{"dry_run": false}).Raw("checked"), "0")

	for _, body := range []any{nil, Object{"dry_run": false}} {
		Equal(t, s.Run(terminated).Text("status"), "queued")
		report := s.Do(reconcile, body).Want(200)
		found := map[string]string{}
		for i, id := range report.Each("runs", "run_id") {
			found[id] = report.Each("runs", "workflow")[i]
		}
		Equal(t, found, map[string]string{terminated: "terminated", lost: "lost"})
		Equal(t, []string{report.Raw("checked"), report.Raw("terminated"), report.Raw("lost")}, []string{"3", "1", "1"})
	}
	Equal(t, s.Run(terminated).Text("error.code"), "terminated")
	backdateRuns(s, "0")
	after := s.Do(reconcile, nil)
	Equal(t, []string{after.Raw("checked"), after.Raw("runs")}, []string{"2", "[]"})
	s.Worker()
	s.Ended(sound, "succeeded")
	s.Ended(lost, "succeeded")
}

func TestReconcileWithoutTemporalIsA503(t *testing.T) {
	t.Parallel()
	New(t).Do(reconcile, nil).Refused(503, "unavailable", "Temporal")
}
