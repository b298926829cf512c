package testkit

import (
	"bytes"
	"io"

	"github.com/tenure/tenure/internal/sdkcore/client"
)

// Form is Do for a multipart upload of a manifest and a file.
func (c Client) Form(route string, manifest any, name, contentType string, content []byte, headers ...string) Response {
	c.T.Helper()
	form, header, err := client.Form(manifest, name, contentType, bytes.NewReader(content))
	Check(c.T, err)
	body, err := io.ReadAll(form)
	Check(c.T, err)
	return c.Do(route, body, append(headers, "Content-Type", header.Get("Content-Type"))...)
}
