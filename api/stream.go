package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/op"
)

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
			text = fmt.Appendf(text, "id: %s\ndata: %s\n\n", e.ID, data)
		}
		return write(text)
	})
	switch {
	case p == nil:
		// An event without data is not dispatched, so clients that know only entries are not confused.
		_ = write([]byte("event: end\n\n"))
	case !c.Writer.Written():
		f.refuse(c, p)
	}
}
