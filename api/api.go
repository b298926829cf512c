// Package api is the REST frontend: HTTP middleware and the mounting of operations.
//
// It keeps no state and decides nothing about an operation. It is part of the
// tenure program, not a Go API for users: that is sdk/go.
package api

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Config is what the frontend serves.
type Config struct {
	Registry *op.Registry
	// Authenticate returns who sent a request.
	Authenticate func(*http.Request) (*authz.Caller, error)
	// Observe, if set, is called as each request begins. The function that it returns is called with the response's status.
	Observe func(ctx context.Context, route string) (context.Context, func(status int))
	// Preview serves the operations that are marked as preview.
	Preview bool
	// Mounts are served at their paths, for authenticated callers only.
	Mounts map[string]http.Handler
	// Console, if set, is served under ConsolePath. It authenticates its visitors, and guards its own forms.
	Console     http.Handler
	ConsolePath string
	// Hosts are the names that the server answers to. With none listed, it answers to any.
	Hosts []string
	// Origins are the web pages that may call it, or *.
	Origins []string
	// Issuer is the OAuth issuer from which clients get a token for PublicURL. It may be empty.
	Issuer, PublicURL string
	// Scopes are what clients ask the issuer for.
	Scopes []string
}

type frontend struct{ Config }

// New returns the frontend's handler.
func New(config Config) http.Handler {
	f := &frontend{config}
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.HandleMethodNotAllowed = true
	router.RedirectTrailingSlash = false
	router.Use(f.correlate, f.limitHeaders, f.checkHost)
	if f.Console != nil { // No other origin gets it, whatever Origins allows.
		router.Any(f.ConsolePath, gin.WrapH(f.Console))
		router.Any(f.ConsolePath+"/*page", gin.WrapH(f.Console))
	}
	router.Use(f.checkOrigin)
	router.NoRoute(func(c *gin.Context) {
		advice := "/docs lists them"
		if strings.HasPrefix(c.Request.URL.Path, "/mcp") {
			advice = "/mcp/tools is served with --mcp-tools, /mcp with --mcp, and /mcp/legacy with --mcp-legacy"
		}
		if f.ConsolePath != "" && strings.HasPrefix(c.Request.URL.Path+"/", f.ConsolePath+"/") {
			advice = "the console is served with --ui"
		}
		f.refuse(c, problem.NotFound("there is no such route: %s", advice))
	})
	router.NoMethod(func(c *gin.Context) {
		f.refuse(c, problem.New(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes %s", c.Writer.Header().Get("Allow")))
	})

	toGin := strings.NewReplacer("{", ":", "}", "")
	for _, o := range f.Registry.Operations() {
		switch {
		case o.Stability == op.Preview && !f.Preview:
		case o.Needs == authz.Nothing:
			router.Handle(o.Method, toGin.Replace(o.Path), f.claim(false), f.serve(o))
		case o.Event != nil && o.Token != "":
			router.Handle(o.Method, toGin.Replace(o.Path), f.authenticateInURL, f.claim(false), f.serve(o))
		default:
			router.Handle(o.Method, toGin.Replace(o.Path), f.authenticate, f.claim(o.KeepsLease()), f.serve(o))
		}
	}
	for path, handler := range f.Mounts {
		router.POST(path, f.authenticate, f.refuseRunTokens, f.claim(false), gin.WrapH(handler))
	}
	f.serveMetadata(router)
	router.GET("/docs", f.reference())
	return router
}

func (f *frontend) reference() gin.HandlerFunc {
	render := sync.OnceValues(func() ([]byte, error) { return contract.Reference(f.Registry) })
	return func(c *gin.Context) {
		page, err := render()
		if err != nil {
			f.refuse(c, err)
			return
		}
		c.Header("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
		send(c, http.StatusOK, "text/html; charset=utf-8", page)
	}
}
