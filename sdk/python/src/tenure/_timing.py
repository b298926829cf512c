"""How long a pass waits for a handler that is silent, in seconds."""

GRACE = 0.1
"""Before a lease with pending waits is parked."""

BRANCH_GRACE = 1.0
"""In its place if a branch may still be at work on what it was last given."""

LOCAL_TIMER = 5.0
"""A timer of asyncio's that is due within this time is waited for. It would start anew on each pass, and never fire."""

SHORT_WAIT = 1.0
"""A wait that is due within this time keeps its lease, and so do outcomes that come no further apart."""

UNASKED = 1.0
"""Before an entry that the handler has not asked for is passed over."""

UNASKED_AGAIN = 0.02

UNWIND = 5.0
"""For a handler to end in once it has been interrupted."""
