package testkit

// WorkflowHistories follows an ended run's workflow back through its rollovers. It
// returns the number of executions, and the events of the longest history among them.
func (s *Stack) WorkflowHistories(runID string) (executions, longest int) {
	s.T.Helper()
	temporal := s.Temporal()
	for execution := ""; executions == 0 || execution != ""; executions++ {
		events := 0
		for history := temporal.GetWorkflowHistory(s.T.Context(), runID, execution, false, 0); history.HasNext(); events++ {
			event, err := history.Next()
			Check(s.T, err)
			if events == 0 {
				execution = event.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
			}
		}
		longest = max(longest, events)
	}
	return executions, longest
}
