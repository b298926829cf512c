package client

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
)

// Form returns the body and the header of a multipart upload. The file is read as the body is.
func Form(manifest any, name, contentType string, file io.Reader) (io.Reader, http.Header, error) {
	var head bytes.Buffer
	form := multipart.NewWriter(&head)
	part, err := form.CreateFormField("manifest")
	if err == nil {
		err = jsonv2.MarshalWrite(part, manifest)
	}
	if err != nil {
		return nil, nil, err
	}
	_, err = form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {mime.FormatMediaType("form-data", map[string]string{"name": "artifact", "filename": name})},
		"Content-Type":        {strings.Join(strings.Fields(contentType), " ")},
	})
	tail := strings.NewReader("\r\n--" + form.Boundary() + "--\r\n")
	return io.MultiReader(&head, file, tail), http.Header{"Content-Type": {form.FormDataContentType()}}, err
}
