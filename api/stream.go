package api

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/op"
)

func wantsStream(o *op.Operation, accept string) bool {
	return o.Event != nil && (strings.Contains(accept, "text/event-stream") || (o.StreamsByDefault && !strings.Contains(accept, "application/json")))
}

// stream answers as server-sent events. The event "end" tells a finished stream
// from a broken one, which the client resumes with Last-Event-ID.
func (f *frontend) stream(c *gin.Context, o *op.Operation, req op.Request) {
	control := http.NewResponseController(c.Writer)
	write := func(text []byte) error {
		if !c.Writer.Written() {
			c.Header("Content-Type", "text/event-stream")
			c.Header("Cache-Control", "no-store")
			c.Header("X-Accel-Buffering", "no")
		}
		if err := control.SetWriteDeadline(time.Now().Add(30 * time.Second)); err != nil {
			return err
		}
		if _, err := c.Writer.Write(text); err != nil {
			return err
		}
		return control.Flush()
	}
	ended := false
	p := f.Registry.Follow(c.Request.Context(), o, req, c.GetHeader("Last-Event-ID"), func(events ...op.Event) error {
		if len(events) == 0 {
			return write([]byte(":\n\n"))
		}
		var text []byte
		for _, e := range events {
			data, err := jsonv2.Marshal(e.Data)
			if err != nil {
				return err
			}
			if e.ID != "" {
				text = fmt.Appendf(text, "id: %s\n", e.ID)
			}
			if ended = e.Name == op.End; e.Name != "" {
				text = fmt.Appendf(text, "event: %s\n", e.Name)
			}
			text = fmt.Appendf(text, "data: %s\n\n", data)
		}
		release, err := op.HoldWhileSending(c.Request.Context(), len(text))
		if err != nil {
			return err
		}
		defer release()
		return write(text)
	})
	switch {
	case p == nil && ended:
	case p == nil:
		// An event without data is not dispatched, so clients that know only entries are not confused.
		_ = write([]byte("event: end\n\n"))
	case !c.Writer.Written():
		f.refuse(c, p)
	}
}
