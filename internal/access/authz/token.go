package authz

import (
	"slices"

	"github.com/tenure/tenure/internal/platform/problem"
)

// Permission is one thing that a run's token may be allowed.
type Permission string

// The permissions.
const (
	Follow Permission = "follow"
	Signal Permission = "signal"
	Answer Permission = "answer"
	Cancel Permission = "cancel"
)

// Lineage is a run's place in its chain, which is a first run and its successors.
type Lineage struct {
	ChainID    string
	Generation int
}

// RunToken is all that the holder of a run's token may do. Such a caller has no grants.
type RunToken struct {
	// Run is the first run that it works for.
	Run Lineage
	Can []Permission
	// Maker stands for the credential that made it, and can only be rechecked.
	Maker *Caller
}

// TokenAllows reports whether c holds a token with that permission on a run.
func (c *Caller) TokenAllows(p Permission, run Scope) bool {
	t := c.Token
	return t != nil && slices.Contains(t.Can, p) && run.Lineage.ChainID == t.Run.ChainID && run.Lineage.Generation >= t.Run.Generation
}

// RequireOfToken is TokenAllows with a 403. No token has the empty permission.
func (c *Caller) RequireOfToken(p Permission, run Scope) error {
	switch {
	case c.TokenAllows(p, run):
		return nil
	case p == "":
		return problem.Forbidden("a run's token lacks this route: use an API key")
	}
	return problem.Forbidden("this run's token lacks %s on that run: it has %v on its own run and that run's successors", p, c.Token.Can)
}

// RequireToDelegate refuses to put a permission in a token unless c may do the same.
func (c *Caller) RequireToDelegate(p Permission, run Scope) error {
	if p == Follow && run.Job != "" && !c.SeesContent(run) {
		return c.Require(RunRead, Scope{Namespace: run.Namespace})
	}
	return c.Require(map[Permission]Capability{Follow: RunRead, Signal: RunSignal, Answer: RunAnswer, Cancel: RunCancel}[p], run)
}
