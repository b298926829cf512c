package op

// Deletion is the result of an operation that deletes whatever is there.
type Deletion struct {
	Deleted int64 `json:"deleted" doc:"How many there were to delete."`
}
