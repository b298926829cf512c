package runs

import _ "embed" // The statements that are too long to read in place.

var (
	//go:embed sql/create_run.sql
	createRunSQL string
	//go:embed sql/load_run.sql
	loadRunSQL string
	//go:embed sql/save_run.sql
	saveRunSQL string
	//go:embed sql/put_entry.sql
	putEntrySQL string
	//go:embed sql/save_steps.sql
	saveStepsSQL string
	//go:embed sql/read_journal.sql
	readJournalSQL string
	//go:embed sql/heartbeat.sql
	heartbeatSQL string
	//go:embed sql/wake_parent.sql
	wakeParentSQL string
	//go:embed sql/end_lease.sql
	endLeaseSQL string
	//go:embed sql/claim_commands.sql
	claimCommandsSQL string
	//go:embed sql/retry_marks.sql
	retryMarksSQL string
	//go:embed sql/carry_over.sql
	carryOverSQL string
	//go:embed sql/reuse_children.sql
	reuseChildrenSQL string
	//go:embed sql/pulse.sql
	pulseSQL string
	//go:embed sql/free_slots.sql
	freeSlotsSQL string
	//go:embed sql/take_slots.sql
	takeSlotsSQL string
	//go:embed sql/next_in_line.sql
	nextInLineSQL string
	//go:embed sql/lock_outputs.sql
	lockOutputsSQL string
	//go:embed sql/add_usage.sql
	addUsageSQL string
	//go:embed sql/read_streams.sql
	readStreamsSQL string
	//go:embed sql/unread_events.sql
	unreadEventsSQL string
)
