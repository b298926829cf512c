// Package tenure is for writing Tenure handlers in Go, and running them in a [Worker]
// that needs only the server's URL and a key.
//
// # Handlers
//
// A handler is a function from one type to another. [NewHandler] derives its input
// and output schemas from those types: a field is required unless it is omitempty
// or omitzero, and a jsonschema tag describes it.
//
// # Steps
//
// After a crash, a retry or a wait, the handler is called again from the top.
// [Step] makes that safe: it runs its function once and from then on returns what
// was stored. Put everything that has an effect, or that differs from call to call,
// in a step. The one step that is in flight at a crash may run again, so pass the
// service that it calls ctx.RunID() + key as an idempotency key.
//
// # Waits
//
// [Sleep], [WaitForEvent], [Ask], [AskAll] and [Child] return [ErrInterrupted]
// while what they wait for is yet to come. Return it like any error. The run then
// holds no worker, for days if need be, and is called again when the wait is over.
// A handler that drops the error loses nothing: no later step runs in that pass.
//
// # Errors
//
// An error or a panic uses one of the run's attempts. [Permanent] ends the run at once.
package tenure
