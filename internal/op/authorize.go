package op

import (
	"slices"

	"github.com/tenure/tenure/internal/access/authz"
)

// authorize is the one place where a call is allowed or refused.
func (o *Operation) authorize(c *Call) error {
	if c.Caller != nil && c.Token != nil {
		return c.RequireOfToken(o.Token, c.Scope)
	}
	if o.Needs == authz.Nothing || o.Needs == authz.Credential {
		return nil
	}
	if o.Also != "" && c.Can(o.Needs, c.Scope) {
		return c.Require(o.Also, c.Scope)
	}
	if slices.ContainsFunc(o.Capabilities(), func(capability authz.Capability) bool { return c.Can(capability, c.Scope) }) {
		if o.Content && !c.SeesContent(c.Scope) {
			return c.Require(authz.RunRead, authz.Scope{Namespace: c.Namespace})
		}
		return nil
	}
	if o.Starter && c.StartedBy == c.Subject && c.Can(authz.RunStart, c.Scope) {
		return nil
	}
	if o.FiltersByGrant && (len(c.Handlers(c.Namespace, o.Capabilities()...)) > 0 || (o.Jobs && len(c.Jobs(c.Namespace)) > 0)) {
		return nil
	}
	return c.Require(o.Needs, c.Scope)
}

// Offers reports whether some call of o could be authorized for the caller.
func (o *Operation) Offers(caller *authz.Caller) bool {
	if o.Also != "" && len(caller.Scopes(o.Also)) == 0 {
		return false
	}
	capabilities := o.Capabilities()
	if o.Jobs {
		capabilities = append(capabilities, authz.JobCapabilities()...)
	}
	if o.Starter {
		capabilities = append(capabilities, authz.RunStart)
	}
	return o.Needs == authz.Nothing || o.Needs == authz.Credential ||
		slices.ContainsFunc(capabilities, func(capability authz.Capability) bool { return len(caller.Scopes(capability)) > 0 })
}
