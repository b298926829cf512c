package api

import (
	"net/http"
	"regexp"

	"github.com/gin-gonic/gin"
	"go.opentelemetry.io/otel/propagation"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
)

var usableRequestID = regexp.MustCompile(`^[!-~]{1,128}$`)

// correlate gives the request an id, joins the caller's trace and has the request observed.
func (f *frontend) correlate(c *gin.Context) {
	id := c.GetHeader("X-Request-Id")
	if !usableRequestID.MatchString(id) {
		id = token.New("req")
	}
	c.Header("X-Request-Id", id)
	c.Header("X-Content-Type-Options", "nosniff")
	ctx := propagation.TraceContext{}.Extract(c.Request.Context(), propagation.HeaderCarrier(c.Request.Header))
	ctx = op.WithRequestID(ctx, id)
	if f.Observe != nil {
		route := "unknown"
		if c.FullPath() != "" {
			route = c.Request.Method + " " + c.FullPath()
		}
		var ended func(int)
		ctx, ended = f.Observe(ctx, route)
		defer func() { ended(c.Writer.Status()) }()
	}
	c.Request = c.Request.WithContext(ctx)
	c.Next()
}

func (f *frontend) limitHeaders(c *gin.Context) {
	size, lines := 0, 0
	for name, values := range c.Request.Header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
			lines++
		}
	}
	if l := f.Registry.Limits; size > l.HeaderBytes || lines > l.HeaderLines {
		f.refuse(c, problem.New(http.StatusRequestHeaderFieldsTooLarge, "headers_too_large",
			"the headers are %d bytes in %d lines, and the limit is %d bytes in %d", size, lines, l.HeaderBytes, l.HeaderLines))
	}
}

// authenticate runs before the body is read, so an unauthenticated request uses no memory for its body.
func (f *frontend) authenticate(c *gin.Context) {
	caller, err := f.Authenticate(c.Request)
	if err != nil {
		f.refuse(c, err)
		return
	}
	c.Request = c.Request.WithContext(authz.WithCaller(c.Request.Context(), caller))
}

// authenticateInURL also takes a run's token as access_token, since a browser's EventSource can send no header.
func (f *frontend) authenticateInURL(c *gin.Context) {
	query := c.Request.URL.Query()
	if !query.Has("access_token") {
		f.authenticate(c)
		return
	}
	c.Request.Header.Add("Authorization", "Bearer "+query.Get("access_token"))
	query.Del("access_token")
	c.Request.URL.RawQuery = query.Encode()
	if f.authenticate(c); !c.IsAborted() && authz.CallerFrom(c.Request.Context()).Token == nil {
		f.refuse(c, problem.Unauthenticated("access_token takes only a run's token, since URLs are logged: send a key as Authorization: Bearer <key>"))
	}
}

// refuseRunTokens is for what is not one operation, and so has no permission that a token could hold.
func (f *frontend) refuseRunTokens(c *gin.Context) {
	if caller := authz.CallerFrom(c.Request.Context()); caller.Token != nil {
		f.refuse(c, caller.RequireOfToken("", authz.Scope{}))
	}
}

// claim has the request draw on its tenant's shares until it ends.
func (f *frontend) claim(urgent bool) gin.HandlerFunc {
	return func(c *gin.Context) {
		ctx, release, err := f.Registry.Claim(c.Request.Context(), urgent)
		if err != nil {
			f.refuse(c, err)
			return
		}
		defer release()
		c.Request = c.Request.WithContext(ctx)
		c.Next()
	}
}
