package api

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"go.opentelemetry.io/otel/propagation"

	"github.com/tenure/tenure/internal/auth"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/problem"
	"github.com/tenure/tenure/internal/token"
)

var usableRequestID = regexp.MustCompile(`^[!-~]{1,128}$`)

// correlate gives the request an id and joins the caller's trace.
func (f *frontend) correlate(c *gin.Context) {
	id := c.GetHeader("X-Request-Id")
	if !usableRequestID.MatchString(id) {
		id = token.New("req")
	}
	c.Header("X-Request-Id", id)
	c.Header("X-Content-Type-Options", "nosniff")
	ctx := propagation.TraceContext{}.Extract(c.Request.Context(), propagation.HeaderCarrier(c.Request.Header))
	c.Request = c.Request.WithContext(op.WithRequestID(ctx, id))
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

// authenticate runs before the body is read, so a stranger costs no memory.
func (f *frontend) authenticate(c *gin.Context) {
	scheme, credential, _ := strings.Cut(c.GetHeader("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		f.refuse(c, problem.Unauthenticated("send a credential as Authorization: Bearer <key>"))
		return
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), 10*time.Second)
	defer cancel()
	caller, err := f.Authenticate(ctx, strings.TrimSpace(credential))
	if err != nil {
		f.refuse(c, err)
		return
	}
	c.Request = c.Request.WithContext(auth.WithCaller(c.Request.Context(), caller))
}
