// Package authn finds out who sent a request.
//
// A bearer credential is an API key, a run's token or an OIDC token. Without one, a trusted proxy's
// header is used, and then a client certificate. An API key carries its grants. Every other
// identity gets its tenant and grants from the operator's rules.
package authn

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Config says which sources of identity count, beside API keys.
type Config struct {
	// RulesFile maps identities to tenants and grants.
	RulesFile string

	Issuer    string
	Audiences []string
	ClockSkew time.Duration

	// TrustedProxies are addresses or CIDR ranges whose ProxyHeader is trusted.
	TrustedProxies []string
	ProxyHeader    string
}

// DefaultConfig takes API keys alone.
func DefaultConfig() Config { return Config{ClockSkew: time.Minute, ProxyHeader: "X-Forwarded-User"} }

// Keys verifies an API key or a run's token.
type Keys func(ctx context.Context, secret string) (*authz.Caller, error)

// Verifier authenticates requests.
type Verifier struct {
	keys    Keys
	rules   rules
	issuer  *issuer
	proxies []netip.Prefix
	header  string
	skew    time.Duration
}

// New returns a verifier. It does not contact the issuer, which may be down.
func New(c Config, keys Keys, log *slog.Logger) (v *Verifier, err error) {
	v = &Verifier{keys: keys, header: c.ProxyHeader, skew: c.ClockSkew}
	if c.RulesFile != "" {
		if v.rules, err = readRules(c.RulesFile); err != nil {
			return nil, fmt.Errorf("--identity-rules: %w", err)
		}
	} else if c.Issuer != "" || len(c.TrustedProxies) > 0 {
		return nil, errors.New("--oidc-issuer and --trusted-proxy need --identity-rules, which gives their identities tenants and grants")
	}
	if c.Issuer != "" {
		if v.issuer, err = newIssuer(c, log); err != nil {
			return nil, err
		}
	}
	for _, text := range c.TrustedProxies {
		prefix, err := netip.ParsePrefix(text)
		if address, e := netip.ParseAddr(text); e == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("--trusted-proxy: %q is neither an IP address nor a CIDR range", text)
		}
		v.proxies = append(v.proxies, prefix)
	}
	return v, nil
}

// Authenticate returns the caller. If a credential is invalid, no other source of identity is tried.
func (v *Verifier) Authenticate(r *http.Request) (*authz.Caller, error) {
	if given := r.Header.Values("Authorization"); len(given) > 0 {
		scheme, credential, _ := strings.Cut(given[0], " ")
		if len(given) == 1 && strings.EqualFold(scheme, "Bearer") {
			return v.bearer(r.Context(), strings.TrimSpace(credential))
		}
	} else if v.fromProxy(r) {
		// A trusted proxy's certificate identifies the proxy, not the caller.
		if named := r.Header.Values(v.header); len(named) == 1 {
			return v.rules.caller(authz.ProxyPrefix, claims{"sub": named[0]}, v.header)
		}
	} else if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return v.certificate(r.TLS.VerifiedChains[0][0])
	}
	return nil, problem.Unauthenticated("send a credential as Authorization: Bearer <key>")
}

func (v *Verifier) bearer(ctx context.Context, credential string) (*authz.Caller, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if v.issuer == nil || !strings.Contains(credential, ".") {
		return v.key(ctx, credential)
	}
	c, expiry, err := v.issuer.verify(ctx, credential)
	if err != nil {
		return nil, err
	}
	return v.until(expiry, authz.OIDCPrefix, c, []byte(credential))
}

func (v *Verifier) key(ctx context.Context, secret string) (*authz.Caller, error) {
	caller, err := v.keys(ctx, secret)
	if err == nil && caller.Token == nil { // A run's token comes with a check of its own.
		caller.RecheckWith(func(ctx context.Context) error {
			_, err := v.keys(ctx, secret)
			return err
		})
	}
	return caller, err
}

func (v *Verifier) fromProxy(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && slices.ContainsFunc(v.proxies, func(p netip.Prefix) bool { return p.Contains(peer.Addr().Unmap()) })
}

func (v *Verifier) certificate(cert *x509.Certificate) (*authz.Caller, error) {
	// A connection can outlast the certificate that opened it.
	if time.Now().After(cert.NotAfter) {
		return nil, problem.Unauthenticated("the client certificate has expired")
	}
	c := claims{"sub": cert.Subject.CommonName, "cn": cert.Subject.CommonName, "o": cert.Subject.Organization, "ou": cert.Subject.OrganizationalUnit, "dns": cert.DNSNames}
	if len(cert.URIs) > 0 {
		c["sub"] = cert.URIs[0].String()
	}
	return v.until(cert.NotAfter, authz.CertificatePrefix, c, cert.Raw)
}

// until gives the caller the credential's expiry, so that no key it creates lasts longer.
func (v *Verifier) until(expiry time.Time, prefix string, c claims, credential []byte) (*authz.Caller, error) {
	caller, err := v.rules.caller(prefix, c, fmt.Sprintf("%.12x", sha256.Sum256(credential)))
	if err != nil {
		return nil, err
	}
	caller.ExpiresAt = new(authz.Expiry(expiry))
	caller.RecheckWith(func(context.Context) error {
		if time.Since(expiry) > v.skew {
			return problem.Unauthenticated("the credential has expired")
		}
		return nil
	})
	return caller, nil
}
