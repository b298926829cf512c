package authz

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
)

// Caller is a verified identity. It comes from a credential and from nothing else in a request.
type Caller struct {
	Tenant       string     `json:"tenant"`
	Subject      string     `json:"subject" doc:"Who the credential speaks for."`
	CredentialID string     `json:"credential_id"`
	Grants       []Grant    `json:"grants"`
	ExpiresAt    *time.Time `json:"expires_at"`
	// Token is set if the credential is a run's token. The subject is then its maker's.
	Token *RunToken `json:"-"`

	recheck func(context.Context) error
}

// Expiry is a credential's expiry as it is shown: in UTC, and no later than RFC 3339 can write.
func Expiry(at time.Time) time.Time {
	if at.UTC().Year() > 9999 {
		return time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	}
	return at.UTC()
}

// RecheckWith says how to find out whether c's credential still holds.
func (c *Caller) RecheckWith(check func(context.Context) error) { c.recheck = check }

// Recheck refuses a credential that has been revoked or has expired since its request began.
// A call that has waited does this before it gives out what came meanwhile.
func (c *Caller) Recheck(ctx context.Context) error {
	if c.recheck == nil {
		return nil
	}
	return c.recheck(ctx)
}

// Actor is the record of who did something.
type Actor struct {
	SubjectID    string `json:"subject_id"`
	CredentialID string `json:"credential_id"`
}

// Actor returns c as it is recorded.
func (c *Caller) Actor() Actor { return Actor{c.Subject, c.CredentialID} }

// Scope is what an operation acts on. An empty part stands for all of them, so
// the zero Scope is the whole tenant.
type Scope struct {
	Namespace string
	Handler   string
	// Job is set for a run of one of Tenure's own jobs. It is the capability that
	// started the run, which stands in for all the run capabilities.
	Job Capability
	// StartedBy is the subject that started a run. It is empty for a child run.
	StartedBy string
	// Lineage is set for a run.
	Lineage Lineage
}

func (s Scope) String() string {
	switch {
	case s.Namespace == "":
		return "the whole tenant (namespace *)"
	case s.Handler == "":
		return fmt.Sprintf("namespace %q", s.Namespace)
	}
	return fmt.Sprintf("handler %q in namespace %q", s.Handler, s.Namespace)
}

// Can reports whether c has the capability on all of the scope.
func (c *Caller) Can(capability Capability, s Scope) bool {
	capability, s = needed(capability, s)
	if capability == ProcedureEvaluate && s.Namespace == "" {
		return false
	}
	return c.Holds(Grant{capability, cmp.Or(s.Namespace, Any), cmp.Or(s.Handler, Any)})
}

// Require is Can with a 403 that names what is missing.
func (c *Caller) Require(capability Capability, s Scope) error {
	if c.Can(capability, s) {
		return nil
	}
	capability, s = needed(capability, s)
	return problem.Forbidden("subject %q lacks %s on %s", c.Subject, capability, s)
}

// SeesContent reports whether c may be shown what a run was given and what it made: a run that its
// subject started, or one that it may read. Another subject's job needs run_read beside the job's capability.
func (c *Caller) SeesContent(run Scope) bool {
	return (run.StartedBy == c.Subject && c.Token == nil) || (c.Can(RunRead, run) && (run.Job == "" || c.Can(RunRead, Scope{Namespace: run.Namespace})))
}

// RequireOtherThan refuses the subject who started a run an answer to a question that is for others only.
func (c *Caller) RequireOtherThan(starters ...string) error {
	if slices.Contains(starters, c.Subject) {
		return problem.Forbidden("subject %q started the run, and this question is for others only", c.Subject)
	}
	return nil
}

func needed(capability Capability, s Scope) (Capability, Scope) {
	switch {
	case s.Job != "":
		return s.Job, Scope{Namespace: s.Namespace}
	case capability == PolicyAdmin || capability == KeysAdmin:
		return capability, Scope{}
	}
	return capability, s
}

// Handlers lists the handlers of a namespace on which c has one of the
// capabilities. The list contains Any if c has it on every handler.
func (c *Caller) Handlers(namespace string, capabilities ...Capability) []string {
	var handlers []string
	for _, capability := range capabilities {
		for _, s := range c.Scopes(capability) {
			if s.Namespace == "" || s.Namespace == namespace {
				handlers = append(handlers, cmp.Or(s.Handler, Any))
			}
		}
	}
	return handlers
}

// Jobs lists the capabilities by which c may start and see Tenure's jobs in a namespace.
func (c *Caller) Jobs(namespace string) []Capability {
	return slices.DeleteFunc(JobCapabilities(), func(job Capability) bool { return !c.Can(job, Scope{Namespace: namespace}) })
}

// Holds reports whether one of c's grants gives all that g does.
func (c *Caller) Holds(g Grant) bool {
	return slices.ContainsFunc(c.Grants, func(own Grant) bool { return own.includes(g) })
}

// Scopes lists the scopes on which c has the capability. They may overlap.
func (c *Caller) Scopes(capability Capability) []Scope {
	var scopes []Scope
	for _, g := range c.Grants {
		var s Scope
		if g.Namespace != Any {
			s.Namespace = g.Namespace
		}
		if g.Handler != Any {
			s.Handler = g.Handler
		}
		if c.Can(capability, s) {
			scopes = append(scopes, s)
		}
	}
	return scopes
}

type callerKey struct{}

// WithCaller returns a context that carries the verified caller.
func WithCaller(ctx context.Context, c *Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerFrom returns the caller of WithCaller, or nil.
func CallerFrom(ctx context.Context) *Caller {
	c, _ := ctx.Value(callerKey{}).(*Caller)
	return c
}

// Subjects that do not come from an API key have a prefix for their source, so that a key cannot impersonate one.
const (
	OIDCPrefix        = "oidc:"
	CertificatePrefix = "cert:"
	ProxyPrefix       = "proxy:"
)
