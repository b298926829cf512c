package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/tenure/tenure/internal/op"
)

// Reading is embedded in the input of a download, for the contract. The frontend acts on it.
type Reading struct {
	IfNoneMatch string `json:"if_none_match,omitzero" in:"header" maxBytes:"1024" doc:"Answer 304 if the content has this etag."`
	Range       string `json:"range,omitzero" in:"header" maxBytes:"1024" doc:"One range, such as bytes=0-1023."`
}

// Download opens the blob that a query finds, with its file name, digest and content type.
func (s *Store) Download(ctx context.Context, sql string, args ...any) (d op.Download, err error) {
	var name string
	if err := s.db.QueryRow(ctx, sql, args...).Scan(&name, &d.Name, &d.SHA256, &d.ContentType); err != nil {
		return d, err
	}
	d.Name = path.Base(d.Name)
	d.Content, err = s.Read(ctx, name)
	return d, err
}

// Read opens a blob.
func (s *Store) Read(ctx context.Context, name string) (io.ReadSeekCloser, error) {
	if s.bucket == nil {
		return nil, notConfigured()
	}
	r := &reader{store: s, ctx: ctx, name: name}
	if err := r.open(); err != nil {
		return nil, err
	}
	return struct{ io.ReadSeekCloser }{r}, nil // Without the driver's WriteTo, which would bypass Read.
}

// reader opens its blob again when the connection breaks, as S3 makes one do that is read slowly.
type reader struct {
	*blob.Reader
	store *Store
	ctx   context.Context
	name  string
	// moved is set once the connection has given bytes, so that a store that gives none is not asked for ever.
	moved bool
}

func (r *reader) open() error {
	opened, err := r.store.bucket.NewReader(r.ctx, r.name, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return fmt.Errorf("the object store lacks blob %s: do all processes have the same --objects-url?", r.name)
	}
	if err != nil {
		return r.store.explain(r.ctx, err)
	}
	r.Reader, r.moved = opened, false
	return nil
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.moved = r.moved || n > 0; err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	if !r.moved {
		return n, r.store.explain(r.ctx, err)
	}
	broken := r.Reader
	offset, err := broken.Seek(0, io.SeekCurrent)
	if err == nil {
		err = r.open()
	}
	if err == nil {
		_ = broken.Close()
		_, err = r.Seek(offset, io.SeekStart)
	}
	return n, err
}
