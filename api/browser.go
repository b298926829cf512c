package api

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tenure/tenure/internal/platform/problem"
)

// checkHost refuses a name that the operator has not listed. A load balancer's probes go by address, so they pass.
func (f *frontend) checkHost(c *gin.Context) {
	if path := c.Request.URL.Path; len(f.Hosts) > 0 && !f.listsHost(c.Request.Host) && path != "/health" && path != "/ready" {
		f.refuse(c, problem.Forbidden("Host %q is not this server's: the operator adds it with --allow-host", c.Request.Host))
	}
}

func hostname(host string) string { return (&url.URL{Host: strings.ToLower(host)}).Hostname() }

func (f *frontend) listsHost(host string) bool {
	return slices.ContainsFunc(f.Hosts, func(listed string) bool { return hostname(listed) == hostname(host) })
}

// ownOrigin reports whether the request comes from a page that this server served. Origin and Host also match under
// DNS rebinding, so the host name must be one that an attacker cannot point at this server.
func (f *frontend) ownOrigin(origin, host string) bool {
	_, authority, _ := strings.Cut(origin, "://")
	name := hostname(host)
	return strings.EqualFold(authority, host) && (name == "localhost" || net.ParseIP(name) != nil || f.listsHost(host))
}

// checkOrigin refuses a request from a web page on another origin unless that origin is allowed, and then sets the CORS headers.
func (f *frontend) checkOrigin(c *gin.Context) {
	if len(f.Origins) > 0 {
		c.Header("Vary", "Origin")
	}
	origin := c.GetHeader("Origin")
	if origin == "" || f.ownOrigin(origin, c.Request.Host) {
		return
	}
	if !slices.ContainsFunc(f.Origins, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(strings.TrimRight(allowed, "/"), origin)
	}) {
		f.refuse(c, problem.Forbidden("Origin %q may not call this server: the operator allows it with --allow-origin", origin))
		return
	}
	c.Header("Access-Control-Allow-Origin", origin)
	c.Header("Access-Control-Expose-Headers", "X-Request-Id, Location, Retry-After, Idempotent-Replayed, ETag, Content-Range, Content-Disposition, WWW-Authenticate, Mcp-Session-Id")
	if c.Request.Method == http.MethodOptions && c.GetHeader("Access-Control-Request-Method") != "" {
		c.Header("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
		c.Header("Access-Control-Allow-Headers", c.GetHeader("Access-Control-Request-Headers"))
		c.Header("Access-Control-Max-Age", "600")
		c.AbortWithStatus(http.StatusNoContent)
	}
}
