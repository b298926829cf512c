package authn

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
)

// rule gives a tenant and grants to the identities of one source whose claims match.
type rule struct {
	Source      string            `yaml:"source"`
	Match       map[string]string `yaml:"match"`
	Tenant      string            `yaml:"tenant"`
	TenantClaim string            `yaml:"tenant_claim"`
	Grants      []string          `yaml:"grants"`

	grants []authz.Grant
}

type rules []rule

func readRules(path string) (rules, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, err
	}
	var document struct {
		Rules rules `yaml:"rules"`
	}
	if err := yaml.UnmarshalWithOptions(text, &document, yaml.Strict()); err != nil {
		return nil, fmt.Errorf("%s: %s", path, yaml.FormatError(err, false, false))
	}
	if len(document.Rules) == 0 {
		return nil, fmt.Errorf("%s has no rules", path)
	}
	for i := range document.Rules {
		if err := document.Rules[i].check(); err != nil {
			return nil, fmt.Errorf("%s, rule %d: %w", path, i+1, err)
		}
	}
	return document.Rules, nil
}

func (r *rule) check() error {
	switch {
	case !slices.Contains([]string{authz.OIDCPrefix, authz.CertificatePrefix, authz.ProxyPrefix}, r.Source+":"):
		return fmt.Errorf("source is %q, and must be oidc, cert or proxy", r.Source)
	case (r.Tenant == "") == (r.TenantClaim == ""):
		return errors.New("needs either tenant or tenant_claim")
	case r.Tenant != "" && !authz.IsName(r.Tenant):
		return fmt.Errorf("tenant must match %s", authz.NamePattern)
	case len(r.Grants) == 0:
		return errors.New("has no grants")
	}
	for _, text := range r.Grants {
		g, err := authz.ParseGrant(text)
		if err != nil {
			return fmt.Errorf("grant %s: %w", text, err)
		}
		r.grants = append(r.grants, g)
	}
	return nil
}

// claims are what a source vouches for. "sub" is always among them.
type claims map[string]any

// values returns a claim's texts. A name with dots also reaches into objects, and "scope" is a list with spaces.
func (c claims) values(name string) []string {
	switch v := c[name].(type) {
	case string:
		if name == "scope" {
			return strings.Fields(v)
		}
		return []string{v}
	case bool:
		return []string{fmt.Sprint(v)}
	case []string:
		return v
	case []any:
		var texts []string
		for _, item := range v {
			if text, ok := item.(string); ok {
				texts = append(texts, text)
			}
		}
		return texts
	}
	if outer, rest, ok := strings.Cut(name, "."); ok {
		inner, _ := c[outer].(map[string]any)
		return claims(inner).values(rest)
	}
	return nil
}

// tenantFor returns the tenant that the rule gives the claims, or "" if it does not apply.
func (r *rule) tenantFor(c claims) string {
	for name, want := range r.Match {
		if !slices.Contains(c.values(name), want) {
			return ""
		}
	}
	if named := c.values(r.TenantClaim); r.Tenant == "" && len(named) == 1 && authz.IsName(named[0]) {
		return named[0]
	}
	return r.Tenant
}

// caller takes the tenant of the first rule that applies, and the grants of all that give that tenant.
func (rs rules) caller(prefix string, c claims, credential string) (*authz.Caller, error) {
	subject, _ := c["sub"].(string)
	if subject == "" || prefix+subject != problem.Clean(prefix+subject, 512) {
		return nil, problem.Unauthenticated("the credential names no subject of at most 500 bytes")
	}
	caller := &authz.Caller{Subject: prefix + subject, CredentialID: prefix + credential}
	for i := range rs {
		if rs[i].Source+":" != prefix {
			continue
		}
		if tenant := rs[i].tenantFor(c); tenant != "" && (caller.Tenant == "" || caller.Tenant == tenant) {
			caller.Tenant, caller.Grants = tenant, append(caller.Grants, rs[i].grants...)
		}
	}
	if caller.Tenant == "" {
		return nil, problem.Forbidden("subject %q is verified, and no identity rule gives it a tenant", caller.Subject)
	}
	return caller, nil
}
