package op

import (
	"slices"

	"github.com/tenure/tenure/internal/auth"
)

// authorize is the one place where a call is allowed or refused.
func (o *Operation) authorize(c *Call) error {
	if o.Needs == auth.Nothing || o.Needs == auth.Credential {
		return nil
	}
	if slices.ContainsFunc(o.Capabilities(), func(capability auth.Capability) bool { return c.Can(capability, c.Scope) }) {
		return nil
	}
	if o.Narrows && (len(c.Handlers(c.Namespace, o.Capabilities()...)) > 0 || (o.Jobs && len(c.Jobs(c.Namespace)) > 0)) {
		return nil
	}
	return c.Require(o.Needs, c.Scope)
}

// Offers reports whether some call of o could be authorized for the caller.
func (o *Operation) Offers(caller *auth.Caller) bool {
	capabilities := o.Capabilities()
	if o.Jobs {
		capabilities = append(capabilities, auth.JobCapabilities()...)
	}
	return o.Needs == auth.Nothing || o.Needs == auth.Credential ||
		slices.ContainsFunc(capabilities, func(capability auth.Capability) bool { return len(caller.Scopes(capability)) > 0 })
}
