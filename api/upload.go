package api

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// stallTimeout is how long a transfer may make no progress. Nothing else bounds its time.
const stallTimeout = time.Minute

// readUpload reads as far as the start of the file, which the operation's method streams.
func (f *frontend) readUpload(c *gin.Context, o *op.Operation, req *op.Request) (err error) {
	if encoding := c.GetHeader("Content-Encoding"); encoding != "" && encoding != "identity" {
		return problem.Invalid("Content-Encoding", "is not supported: send the bytes as they are")
	}
	body := stallReader{c.Request.Body, http.NewResponseController(c.Writer)}
	if o.Upload != op.Multipart {
		req.Upload, err = f.Registry.NewUpload(body, "", c.GetHeader("Content-Type"), c.Request.ContentLength)
		return err
	}
	media, params, _ := mime.ParseMediaType(c.GetHeader("Content-Type"))
	if media != op.Multipart || params["boundary"] == "" {
		return problem.Invalid("Content-Type", "must be %s with a boundary", op.Multipart)
	}
	form := multipart.NewReader(body, params["boundary"])
	manifest, err := nextPart(form, op.ManifestPart)
	if err != nil {
		return err
	}
	if req.Body, err = f.Registry.ReadBody(c.Writer, (&http.Request{Body: manifest}).WithContext(c.Request.Context())); err != nil {
		return err
	}
	file, err := nextPart(form, op.FilePart)
	if err != nil {
		return err
	}
	// The declared length also counts the manifest and the parts' headers.
	atLeast := c.Request.ContentLength - int64(len(req.Body)+f.Registry.Limits.HeaderBytes)
	req.Upload, err = f.Registry.NewUpload(&lastPart{part: file, form: form}, file.FileName(), file.Header.Get("Content-Type"), atLeast)
	return err
}

const partOrder = "send the part " + op.ManifestPart + " and then the part " + op.FilePart

func nextPart(form *multipart.Reader, name string) (*multipart.Part, error) {
	part, err := form.NextRawPart()
	if err != nil {
		return nil, problem.Invalid(name, "is missing: %s", partOrder)
	}
	if part.FormName() != name {
		return nil, problem.Invalid(name, "was expected, and %q came: %s", part.FormName(), partOrder)
	}
	return part, nil
}

// lastPart reads the file part and returns EOF only at the end of the form, so a
// truncated form or one with extra parts stores nothing.
type lastPart struct {
	part *multipart.Part
	form *multipart.Reader
	end  error
}

func (l *lastPart) Read(p []byte) (int, error) {
	if l.end != nil {
		return 0, l.end
	}
	n, err := l.part.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	switch extra, err := l.form.NextRawPart(); err {
	case nil:
		l.end = problem.Invalid(extra.FormName(), "is one part too many: %s", partOrder)
	case io.EOF: // A wrapped EOF is a form without its closing boundary.
		l.end = io.EOF
	default:
		l.end = io.ErrUnexpectedEOF
	}
	return n, l.end
}

// stallReader fails when the client stalls.
type stallReader struct {
	body    io.Reader
	control *http.ResponseController
}

func (m stallReader) Read(p []byte) (int, error) {
	if err := m.control.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	n, err := m.body.Read(p)
	if errors.Is(err, io.EOF) {
		// After the body net/http keeps reading to detect a disconnect, and would cancel the request if the deadline passed.
		_ = m.control.SetReadDeadline(time.Time{})
	}
	return n, err
}
