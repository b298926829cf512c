// Package tenure is for writing Tenure handlers in Go, and running them in a [Worker]
// that needs only the server's URL and a key. A [Client] starts runs and follows them.
//
// # Handlers
//
// A handler is a function from one type to another. [NewHandler] derives its input
// and output schemas from those types: a field is required unless it is omitempty
// or omitzero, and a jsonschema tag describes it. Its [Options] can bound its runs
// with a [Limit], and start them on a schedule or by a [Trigger].
//
// # Steps
//
// After a crash, a retry or a wait, the handler is called again from the top.
// [Step] makes that safe: it runs its function once and from then on returns what
// was stored. Put everything that has an effect, or that differs from call to call,
// in a step. The one step that is in flight at a crash may run again, so pass the
// service that it calls ctx.OriginID() + key as an idempotency key.
//
// # Waits
//
// [Sleep], [Throttle], [WaitForEvent], [Ask], [Child] and their kin block only their own goroutine.
// Once the whole handler is waiting they return [ErrInterrupted]. Return it like any
// error. The run then holds no worker, for days if need be, and is called again when a
// wait is over. A handler that drops the error loses nothing: no later step runs in that pass.
//
// # Branches
//
// Steps and waits may be made from goroutines, as with an errgroup. Where it matters
// which branch ends first, use [Race] and [All], which decide alike on every pass.
//
// # Agents
//
// [Write] streams to whoever follows the run, and [Usage] adds to what it has cost. A start
// with a key joins the open run for that key, which [ContinueAs] lets go on without end.
//
// # Errors
//
// A step's error that the handler goes past is stored, and comes again on later passes.
// One that the handler returns, or a panic, uses one of the run's attempts. [Permanent]
// ends the run at once, [StepOptions] retry one step, and [Undo] cleans up after a run
// that does not succeed.
package tenure
