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
)
