package authn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/sync/singleflight"

	"github.com/tenure/tenure/internal/platform/problem"
)

const (
	// keysTTL bounds how long a key that the issuer has withdrawn is still trusted.
	keysTTL = 5 * time.Minute
	// minFetchInterval limits the load on the issuer from tokens that name unknown keys.
	minFetchInterval = time.Second
)

// issuer verifies tokens with the keys that an OIDC issuer publishes.
type issuer struct {
	Config
	log      *slog.Logger
	keys     atomic.Pointer[keySet]
	fetching singleflight.Group
	tried    time.Time
}

type keySet struct {
	jose.JSONWebKeySet
	fetched time.Time
}

func newIssuer(c Config, log *slog.Logger) (*issuer, error) {
	u, err := url.Parse(c.Issuer)
	if err != nil || (u.Scheme != "https" && (u.Scheme != "http" || (u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()))) {
		return nil, fmt.Errorf("--oidc-issuer: %q must be an https URL, or an http one on this machine", c.Issuer)
	}
	if len(c.Audiences) == 0 {
		return nil, errors.New("--oidc-issuer needs --oidc-audience, or tokens meant for any other service would be taken")
	}
	return &issuer{Config: c, log: log}, nil
}

func (i *issuer) verify(ctx context.Context, raw string) (c claims, expiry time.Time, err error) {
	token, err := jwt.ParseSigned(raw, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	})
	if err != nil {
		return nil, expiry, problem.Unauthenticated("the token is not a JWT that is signed with a public-key algorithm")
	}
	var standard jwt.Claims
	signedBy := func(set *keySet) bool {
		return set != nil && time.Since(set.fetched) < keysTTL && slices.ContainsFunc(set.Keys, func(key jose.JSONWebKey) bool {
			id := token.Headers[0].KeyID
			return (id == "" || id == key.KeyID) && key.Use != "enc" && token.Claims(key, &standard, &c) == nil
		})
	}
	if !signedBy(i.keys.Load()) {
		if err := i.refresh(ctx); err != nil {
			return nil, expiry, problem.New(http.StatusServiceUnavailable, "unavailable", "the issuer's keys cannot be read: try again")
		}
		if !signedBy(i.keys.Load()) {
			return nil, expiry, problem.Unauthenticated("the token is not signed by a key of the issuer")
		}
	}
	if standard.Expiry == nil {
		return nil, expiry, problem.Unauthenticated("the token has no expiry")
	}
	if err := standard.ValidateWithLeeway(jwt.Expected{Issuer: i.Issuer, AnyAudience: i.Audiences}, i.ClockSkew); err != nil {
		return nil, expiry, problem.Unauthenticated("the token is refused: %s", strings.TrimPrefix(err.Error(), "go-jose/go-jose/jwt: validation failed, "))
	}
	return c, standard.Expiry.Time(), nil
}

func (i *issuer) refresh(ctx context.Context) error {
	done := i.fetching.DoChan("", func() (any, error) {
		time.Sleep(time.Until(i.tried.Add(minFetchInterval)))
		i.tried = time.Now()
		set, err := i.fetch()
		if err != nil {
			i.log.Warn("the OIDC issuer's keys cannot be read", "error", err)
			return nil, err
		}
		i.keys.Store(set)
		return nil, nil
	})
	select {
	case result := <-done:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fetch finds the issuer's keys through OpenID Connect Discovery.
func (i *issuer) fetch() (*keySet, error) {
	var metadata struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	if err := getJSON(strings.TrimSuffix(i.Issuer, "/")+"/.well-known/openid-configuration", &metadata); err != nil {
		return nil, err
	}
	if metadata.Issuer != i.Issuer {
		return nil, fmt.Errorf("--oidc-issuer is %q, but its discovery document names the issuer %q", i.Issuer, metadata.Issuer)
	}
	var published struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := getJSON(metadata.KeysURL, &published); err != nil {
		return nil, err
	}
	set := &keySet{fetched: time.Now()}
	for _, text := range published.Keys {
		// A key of a kind that is not understood must not spoil the others (RFC 7517, section 5).
		if key := (jose.JSONWebKey{}); key.UnmarshalJSON(text) == nil {
			set.Keys = append(set.Keys, key)
		}
	}
	return set, nil
}

func getJSON(address string, into any) error {
	response, err := (&http.Client{Timeout: 4 * time.Second}).Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", address, response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(into); err != nil {
		return fmt.Errorf("reading %s: %w", address, err)
	}
	return nil
}
