package op

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"

	"github.com/tenure/tenure/internal/platform/problem"
)

// The media types of Spec.Upload and Spec.Download.
const (
	Binary    = "application/octet-stream" // any bytes, under the caller's own content type
	JSONLines = "application/x-ndjson"
	// Multipart is an upload of two parts: ManifestPart, which is the JSON body, then FilePart.
	Multipart = "multipart/form-data"
)

// The parts of a Multipart upload, in their order.
const (
	ManifestPart = "manifest"
	FilePart     = "artifact"
)

// Upload is the streamed body of a call. A Read fails with a problem if the body
// breaks off or passes the limit, so io.EOF means that all of it has come.
//
// Call.RequestHash covers the bytes read so far: read to the end before Once.
type Upload struct {
	Name        string // the file name of a multipart upload, if it has one
	ContentType string
	// MaxSize is the most that the body can hold, by the request's length or else by the limit.
	MaxSize int64

	body        io.Reader
	digest      hash.Hash
	size, limit int64
}

const maxLabelBytes = 255

// NewUpload checks what a request says of its body. declared is its size, or -1 if unknown.
func (r *Registry) NewUpload(body io.Reader, name, contentType string, declared int64) (*Upload, error) {
	if limit := r.Limits.ObjectBytes; declared > int64(limit) {
		return nil, problem.TooLarge("body", int(declared), limit)
	}
	if name != problem.Clean(name, maxLabelBytes) {
		return nil, problem.Invalid("filename", "must be UTF-8 of at most %d bytes", maxLabelBytes)
	}
	if contentType == "" {
		contentType = Binary
	}
	media, _, err := mime.ParseMediaType(contentType)
	if err != nil || !strings.Contains(media, "/") || contentType != problem.Clean(contentType, maxLabelBytes) {
		return nil, problem.Invalid("Content-Type", "must be a media type such as text/plain, of at most %d bytes", maxLabelBytes)
	}
	limit := int64(r.Limits.ObjectBytes)
	return &Upload{Name: name, ContentType: contentType, MaxSize: limit, body: body, digest: sha256.New(), limit: limit}, nil
}

func (u *Upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	u.digest.Write(p[:n])
	switch u.size += int64(n); {
	case u.size > u.limit:
		return 0, problem.New(http.StatusRequestEntityTooLarge, "too_large", "body: is over the limit of %d bytes", u.limit)
	case err == nil || errors.Is(err, io.EOF) || problem.As(err) != nil:
		return n, err
	}
	return n, problem.Invalid("body", "broke off after %d bytes", u.size)
}

// Size is the number of bytes read so far.
func (u *Upload) Size() int64 { return u.size }

// SHA256 is the digest, in hex, of the bytes read so far.
func (u *Upload) SHA256() string { return hex.EncodeToString(u.digest.Sum(nil)) }

// Download is the result of an operation that has Spec.Download. It has Content or Write.
type Download struct {
	Name        string // suggested to whoever saves it
	ContentType string // Spec.Download by default

	// Content is stored bytes, which are served with ranges and conditions and then closed.
	Content io.ReadSeekCloser
	// SHA256 is the digest of Content in hex, and its ETag.
	SHA256 string

	// Write makes the body as it is sent. If it fails after its first bytes the connection
	// is aborted, so the client sees that the body is incomplete.
	Write func(io.Writer) error
}

// transfers reports whether the request or the response is a stream of bytes.
func (o *Operation) transfers() bool { return o.Upload != "" || o.Download != "" }

func (o *Operation) checkTransfer() error {
	switch {
	case (o.Download != "") != (o.out == reflect.TypeFor[Download]()):
		return errors.New("must return a Download exactly when it states Download")
	case o.transfers() && o.MCP != "":
		return errors.New("transfers bytes, and so cannot be on MCP")
	}
	return nil
}

// HeaderName is the header that carries a parameter that is in one: if_match is If-Match.
func (p Param) HeaderName() string {
	return http.CanonicalHeaderKey(strings.ReplaceAll(p.Name, "_", "-"))
}
