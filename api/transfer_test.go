package api_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/limits"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// transfers serves operations that only move bytes, with a timeout that has always passed.
func transfers(t *testing.T) Client {
	type labelled struct {
		Label string `json:"label"`
	}
	type lines struct {
		Count int  `json:"count"`
		Fail  bool `json:"fail,omitzero"`
	}
	spec := func(id, route, upload, download string) op.Spec {
		return op.Spec{ID: id, Route: route, Summary: id, Needs: authz.Nothing, Effect: op.Read, Upload: upload, Download: download, Timeout: time.Nanosecond}
	}
	measure := func(ctx context.Context, c *op.Call, in labelled) ([]any, error) {
		_, err := io.Copy(io.Discard, c.Upload)
		return []any{in.Label, c.Upload.Name, c.Upload.ContentType, c.Upload.Size()}, errors.Join(err, ctx.Err())
	}
	l := limits.Default()
	l.BodyBytes, l.ObjectBytes = 100, 1000
	registry := op.NewRegistry(l, slog.New(slog.DiscardHandler))
	Check(t, registry.Add(op.Group("transfers",
		op.Define(spec("raw", "POST /raw", op.Binary, ""), measure),
		op.Define(spec("form", "POST /form", op.Multipart, ""), measure),
		op.Define(spec("lines", "GET /lines", "", op.JSONLines), func(ctx context.Context, _ *op.Call, in lines) (op.Download, error) {
			return op.Download{Name: "a\r\nb.jsonl", Write: func(w io.Writer) error {
				if _, err := w.Write(bytes.Repeat([]byte("{}\n"), in.Count)); err != nil || !in.Fail {
					return errors.Join(err, ctx.Err())
				}
				return errors.New("the source failed")
			}}, nil
		}),
	)...))
	server := httptest.NewServer(api.New(api.Config{Registry: registry}))
	t.Cleanup(server.Close)
	return Client{T: t, URL: server.URL}
}

func TestUploadsPassTheJSONLimitAndStopAtTheirOwn(t *testing.T) {
	t.Parallel()
	c := transfers(t)
	Equal(t, c.Do("POST /raw?label=x", make([]byte, 1000), "Content-Type", "image/png").Want(200).Raw(""), `["x","","image/png",1000]`)
	c.Do("POST /raw?label=x", make([]byte, 1001)).Refused(413, "too_large", "1000")
	c.Do("POST /raw?label=x", "", "Content-Type", "png").Refused(400, "invalid_request", "Content-Type")
	c.Do("POST /raw?label=x", "", "Content-Encoding", "gzip").Refused(400, "invalid_request", "Content-Encoding")

	Equal(t, c.Form("POST /form", Object{"label": "x"}, "résumé.pdf", "application/pdf", make([]byte, 1000)).Want(200).Raw(""), `["x","résumé.pdf","application/pdf",1000]`)
	c.Form("POST /form", Object{"label": "x"}, "a", "a/b", make([]byte, 1001)).Refused(413, "too_large", "1000")
	c.Form("POST /form", Object{"label": strings.Repeat("x", 100)}, "a", "a/b", nil).Refused(413, "too_large", "100")
	c.Form("POST /form", Object{"lable": "x"}, "a", "a/b", nil).Refused(400, "invalid_request", "lable")
}

func TestAFormIsTakenOnlyWholeAndInOrder(t *testing.T) {
	t.Parallel()
	c := transfers(t)
	part := func(name, content string) string {
		return "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + content + "\r\n"
	}
	send := func(body string) Response {
		return c.Do("POST /form", body, "Content-Type", "multipart/form-data; boundary=b")
	}
	manifest, file := part("manifest", `{"label":"x"}`), part("artifact", "bytes")
	send(manifest + file + "--b--\r\n").Want(200)
	send(file+manifest+"--b--\r\n").Refused(400, "invalid_request", "manifest: was expected")
	send(manifest+"--b--\r\n").Refused(400, "invalid_request", "artifact: is missing")
	send(manifest+file+file+"--b--\r\n").Refused(400, "invalid_request", "one part too many")
	send(manifest+file).Refused(400, "invalid_request", "broke off")
	send(manifest+file+"--b").Refused(400, "invalid_request", "broke off")
	c.Do("POST /form", Object{"label": "x"}).Refused(400, "invalid_request", "multipart/form-data")
}

func TestADownloadThatFailsNeverLooksWhole(t *testing.T) {
	t.Parallel()
	c := transfers(t)
	whole := c.Do("GET /lines?count=100000", nil).Want(200)
	Equal(t, len(whole.Body), 300_000)
	Equal(t, whole.Header.Get("Content-Disposition"), "attachment; filename*=utf-8''a%0D%0Ab.jsonl")
	Equal(t, c.Do("GET /lines?count=0", nil).Want(200).Header.Get("Content-Type"), op.JSONLines)
	c.Do("GET /lines?count=1&fail=true", nil).Refused(500, "internal")
	_, err := c.Try("GET /lines?count=100000&fail=true", nil)
	Equal(t, errors.Is(err, io.ErrUnexpectedEOF), true)
}
