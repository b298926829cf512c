package api

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/gin-gonic/gin"
	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// serve returns the HTTP handler of one operation.
func (f *frontend) serve(o *op.Operation) gin.HandlerFunc {
	return func(c *gin.Context) {
		req, err := f.read(c, o)
		if err != nil {
			f.refuse(c, err)
			return
		}
		if wantsStream(o, c.GetHeader("Accept")) {
			f.stream(c, o, req)
			return
		}
		response, p := f.Registry.Invoke(c.Request.Context(), o, req)
		if p != nil {
			f.refuse(c, p)
			return
		}
		switch d, isDownload := response.Value.(op.Download); {
		case isDownload:
			f.download(c, o, d)
		case response.Planned:
			f.respond(c, o, http.StatusOK, response)
		default:
			f.respond(c, o, o.Status, response)
		}
	}
}

func (f *frontend) read(c *gin.Context, o *op.Operation) (req op.Request, err error) {
	req = op.Request{Surface: op.REST, Path: map[string]string{}, Header: c.Request.Header}
	for _, p := range c.Params {
		req.Path[p.Key] = p.Value
	}
	if req.Query, err = url.ParseQuery(c.Request.URL.RawQuery); err != nil {
		return req, problem.Invalid("query", "%v", err)
	}
	if req.IdempotencyKey, err = op.IdempotencyKey(c.Request.Header); err != nil {
		return req, err
	}
	if o.Upload != "" {
		if err = f.readUpload(c, o, &req); err == nil && c.Request.ContentLength >= 0 {
			req.Upload.MaxSize = c.Request.ContentLength
		}
		return req, err
	}
	req.Body, err = f.Registry.ReadBody(c.Writer, c.Request)
	c.Set(bodyRead, err == nil)
	return req, err
}

const bodyRead = "body read"

// send writes the response with a deadline, in case the client stops reading.
func send(c *gin.Context, status int, contentType string, body []byte) {
	_ = op.AllowWrite(c.Writer, len(body))
	c.Data(status, contentType, body)
}

func (f *frontend) respond(c *gin.Context, o *op.Operation, status int, response op.Response) {
	if response.Value == nil {
		c.Status(http.StatusNoContent)
		return
	}
	body, err := jsonv2.Marshal(response.Value, jsonv2.Deterministic(true))
	if err == nil {
		err = op.HoldAnswer(c.Request.Context(), len(body), o.Repeatable(response))
	}
	if err != nil {
		f.refuse(c, err)
		return
	}
	if response.Replayed {
		c.Header("Idempotent-Replayed", "true")
	}
	if v, ok := response.Value.(interface{ Location() string }); ok && status == http.StatusAccepted {
		c.Header("Location", v.Location())
	}
	if v, ok := response.Value.(interface{ HTTPStatus() int }); ok {
		status = v.HTTPStatus()
	}
	if v, ok := response.Value.(interface{ EntityTag() string }); ok {
		c.Header("ETag", `"`+v.EntityTag()+`"`)
	}
	if status == http.StatusServiceUnavailable {
		c.Header("Retry-After", "1")
	}
	c.Header("Cache-Control", "no-store")
	send(c, status, "application/json", append(body, '\n'))
}

// refuse answers with the problem that err stands for.
func (f *frontend) refuse(c *gin.Context, err error) {
	p := f.Registry.Explain(c.Request.Context(), err)
	if p.RetryAfter > 0 {
		c.Header("Retry-After", fmt.Sprint(math.Ceil(p.RetryAfter.Seconds())))
	}
	if p.Status == http.StatusUnauthorized {
		c.Header("WWW-Authenticate", f.challenge(c.FullPath()))
	}
	if c.Request.ContentLength != 0 && !c.GetBool(bodyRead) {
		// net/http drains an unread body in order to reuse the connection. Limit how long it waits for a refused client.
		_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(time.Second))
	}
	body, _ := jsonv2.Marshal(p) // A problem's strings are valid UTF-8, so this cannot fail.
	send(c, p.Status, "application/problem+json", append(body, '\n'))
	c.Abort()
}
