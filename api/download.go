package api

import (
	"bufio"
	"cmp"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// download sends users' bytes, in a way that no browser renders as a page of this origin.
func (f *frontend) download(c *gin.Context, o *op.Operation, d op.Download) {
	w := &downloadWriter{ResponseWriter: c.Writer, control: http.NewResponseController(c.Writer), header: http.Header{}}
	w.header.Set("Content-Type", cmp.Or(d.ContentType, o.Download))
	w.header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.Name}))
	w.header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	w.header.Set("Cache-Control", "no-store")
	if d.Content != nil {
		f.sendStored(c, w, d)
		return
	}
	buffer := bufio.NewWriterSize(w, 64<<10)
	err := d.Write(buffer)
	if err == nil {
		err = buffer.Flush()
	}
	switch {
	case err == nil:
		w.WriteHeader(http.StatusOK)
	case w.status == 0:
		f.refuse(c, err)
	default:
		if c.Request.Context().Err() == nil {
			_ = f.Registry.Explain(c.Request.Context(), err) // Explain logs the error.
		}
		// A deadline in the past stops the final chunk from being written, so the client sees a truncated response.
		_ = w.control.SetWriteDeadline(time.Unix(1, 0))
	}
}

func (f *frontend) sendStored(c *gin.Context, w *downloadWriter, d op.Download) {
	defer d.Content.Close()
	w.header.Set("ETag", `"`+d.SHA256+`"`)
	// Each range would cost a request to the object store. HTTP lets a server answer a multi-range request with the whole file.
	if strings.Contains(c.GetHeader("Range"), ",") {
		c.Request.Header.Del("Range")
	}
	// An etag copied from JSON has no quotes.
	for _, name := range []string{"If-Match", "If-None-Match", "If-Range"} {
		if tag := c.GetHeader(name); tag != "" && tag != "*" && !strings.Contains(tag, `"`) {
			c.Request.Header.Set(name, `"`+tag+`"`)
		}
	}
	http.ServeContent(w, c.Request, "", time.Time{}, d.Content)
	switch {
	case w.status == http.StatusPreconditionFailed:
		f.refuse(c, problem.Stale("If-Match: the etag is now %s", d.SHA256))
	case w.status == http.StatusRequestedRangeNotSatisfiable:
		c.Header("Content-Range", w.header.Get("Content-Range"))
		f.refuse(c, problem.New(w.status, "invalid_range", "Range: must be such as bytes=0-99, and begin inside the content"))
	case w.status >= http.StatusBadRequest:
		f.refuse(c, problem.New(http.StatusServiceUnavailable, "unavailable", "the content could not be read: try again"))
	}
}

// downloadWriter fails when the client stalls. It holds back an error status so that the error can be sent as a problem document.
type downloadWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	header  http.Header
	status  int
}

func (w *downloadWriter) Header() http.Header { return w.header }

func (w *downloadWriter) WriteHeader(status int) {
	if w.status != 0 {
		return
	}
	if w.status = status; status < http.StatusBadRequest {
		for name, values := range w.header {
			w.ResponseWriter.Header()[name] = values
		}
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *downloadWriter) Write(p []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); w.status >= http.StatusBadRequest {
		return len(p), nil
	}
	if err := w.control.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}
