package tenure

// Limit bounds a handler's runs over all workers. Set one of Running and Active.
type Limit struct {
	// Running bounds the runs that workers hold at once. A run that waits is not counted.
	Running int
	// Active bounds the runs between their first lease and their end, waits included.
	Active int
	// By names a top-level field of the input's JSON. Each of its values has the limit to itself.
	By string
}

// Trigger starts a run of a handler, with a [TriggerInput], when something happens to another run of its namespace.
type Trigger struct {
	// Event is "run.succeeded", "run.failed" or "question.opened". A run that times out has failed.
	Event string
	// Handler is whose runs to watch. Default: every handler's.
	Handler string
}

// TriggerInput is the input of a run that a [Trigger] started. It describes the run that was watched.
type TriggerInput struct {
	Event   string `json:"event"`
	RunID   string `json:"run_id"`
	Handler string `json:"handler"`
	Status  string `json:"status"`
	// Error is set for "run.failed".
	Error struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"error,omitzero"`
	// QuestionID and Message are set for "question.opened".
	QuestionID string `json:"question_id,omitzero"`
	Message    string `json:"message,omitzero"`
}
