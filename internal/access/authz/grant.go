// Package authz decides what a caller may do. Nothing else in Tenure reads a grant.
package authz

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Capability is one thing that a caller may be allowed. None implies another.
type Capability string

// The capabilities.
const (
	RunStart  Capability = "run_start"
	RunRead   Capability = "run_read"
	RunSignal Capability = "run_signal"
	RunAnswer Capability = "run_answer"
	RunCancel Capability = "run_cancel"
	RunWork   Capability = "run_work"

	PolicyAdmin       Capability = "policy_admin"
	ProcedurePropose  Capability = "procedure_propose"
	ProcedureEvaluate Capability = "procedure_evaluate"
	LedgerRead        Capability = "ledger_read"

	RecordsRead      Capability = "records_read"
	RecordsWrite     Capability = "records_write"
	CollectionsAdmin Capability = "collections_admin"
	ObjectsRead      Capability = "objects_read"
	ObjectsWrite     Capability = "objects_write"

	ProviderRead Capability = "provider_read"
	ProviderRun  Capability = "provider_run"

	CanonicalRead     Capability = "canonical_read"
	CanonicalWrite    Capability = "canonical_write"
	CanonicalDispatch Capability = "canonical_dispatch"
	CanonicalAdmin    Capability = "canonical_admin"

	TracesRead  Capability = "traces_read"
	Maintenance Capability = "maintenance"
	KeysAdmin   Capability = "keys_admin"
)

// What an operation needs when it needs no capability. Neither can be granted.
const (
	Nothing    Capability = "none"
	Credential Capability = "authenticated"
)

// Any stands for every capability, namespace or handler in a grant.
const Any = "*"

// Capabilities lists all that can be granted.
func Capabilities() []Capability {
	return []Capability{
		RunStart, RunRead, RunSignal, RunAnswer, RunCancel, RunWork,
		PolicyAdmin, ProcedurePropose, ProcedureEvaluate, LedgerRead,
		RecordsRead, RecordsWrite, CollectionsAdmin, ObjectsRead, ObjectsWrite,
		ProviderRead, ProviderRun,
		CanonicalRead, CanonicalWrite, CanonicalDispatch, CanonicalAdmin,
		TracesRead, Maintenance, KeysAdmin,
	}
}

// JobCapabilities lists those that can start one of Tenure's own jobs.
func JobCapabilities() []Capability {
	return []Capability{ProcedureEvaluate, RecordsRead, RecordsWrite, ProviderRun}
}

// NamePattern is the form of a tenant, namespace, handler, collection or bucket.
const NamePattern = `^[a-z][a-z0-9_-]{0,47}$`

var name = regexp.MustCompile(NamePattern)

// IsName reports whether s has the form of NamePattern.
func IsName(s string) bool { return name.MatchString(s) }

// Grant allows a capability on a namespace and a handler.
type Grant struct {
	Capability Capability `json:"capability" doc:"A capability, or * for all but procedure_evaluate."`
	Namespace  string     `json:"namespace,omitzero" doc:"A namespace, or * (the default)."`
	Handler    string     `json:"handler,omitzero" doc:"A handler, or * (the default). A grant that names one gives run capabilities only."`
}

// ParseGrant reads CAPABILITY[:NAMESPACE[:HANDLER]].
func ParseGrant(text string) (Grant, error) {
	capability, rest, _ := strings.Cut(text, ":")
	namespace, handler, _ := strings.Cut(rest, ":")
	return Grant{Capability(capability), namespace, handler}.Normal()
}

// Normal checks g and fills what it leaves out with Any.
func (g Grant) Normal() (Grant, error) {
	if g.Capability != Any && !slices.Contains(Capabilities(), g.Capability) {
		return g, fmt.Errorf("%q is not a capability: use * or one of %v", g.Capability, Capabilities())
	}
	for _, part := range []*string{&g.Namespace, &g.Handler} {
		if *part == "" {
			*part = Any
		}
		if *part != Any && !IsName(*part) {
			return g, fmt.Errorf("%q is neither * nor a name that matches %s", *part, NamePattern)
		}
	}
	return g, nil
}

// WhyIneffective explains why a grant allows nothing. It returns "" for a grant that has an effect.
func (g Grant) WhyIneffective() string {
	switch c := g.Capability; {
	case c == ProcedureEvaluate && g.Namespace == Any:
		return "it counts only on an exact namespace"
	case (c == PolicyAdmin || c == KeysAdmin) && g.Namespace != Any:
		return "it acts on the whole tenant, and counts only with namespace *"
	case g.Handler != Any && c != Any && !strings.HasPrefix(string(c), "run_"):
		return "only a run capability can be limited to a handler"
	}
	return ""
}

func (g Grant) String() string {
	return fmt.Sprintf("%s:%s:%s", g.Capability, g.Namespace, g.Handler)
}

// includes reports whether g gives all that other does.
func (g Grant) includes(other Grant) bool {
	if !matches(g.Handler, other.Handler) {
		return false
	}
	// An evaluator decides what is promoted, so a wildcard never grants procedure_evaluate.
	if other.Capability == ProcedureEvaluate && other.Namespace != Any {
		return g.Capability == ProcedureEvaluate && g.Namespace == other.Namespace
	}
	return matches(string(g.Capability), string(other.Capability)) && matches(g.Namespace, other.Namespace)
}

func matches(pattern, value string) bool { return pattern == Any || pattern == value }
