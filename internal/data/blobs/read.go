package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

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
	if s.backend == nil {
		return nil, notConfigured()
	}
	r := &reader{store: s, ctx: ctx, name: name}
	var err error
	if r.size, err = r.open(); err != nil {
		return nil, err
	}
	return r, nil
}

// reader opens its blob again after a seek, and when the connection breaks: S3 closes one that is read slowly.
type reader struct {
	store        *Store
	ctx          context.Context
	name         string
	size, offset int64

	// body is nil once closed. It was opened at bodyStart, and has been read up to bodyOffset.
	body                  io.ReadCloser
	bodyStart, bodyOffset int64
}

func (r *reader) open() (remaining int64, err error) {
	_ = r.Close()
	body, remaining, err := r.store.backend.open(r.ctx, r.name, r.offset)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("the object store lacks blob %s: do all processes have the same --objects-url?", r.name)
	}
	if err != nil {
		return 0, r.store.hideStoreError(r.ctx, err)
	}
	r.body, r.bodyStart, r.bodyOffset = body, r.offset, r.offset
	return remaining, nil
}

func (r *reader) Read(p []byte) (int, error) {
	if r.body == nil || r.bodyOffset != r.offset {
		if r.offset >= r.size {
			return 0, io.EOF
		}
		if _, err := r.open(); err != nil {
			return 0, err
		}
	}
	n, err := r.body.Read(p)
	r.offset += int64(n)
	r.bodyOffset = r.offset
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	// Reopen only a connection that gave some bytes, so that a store that gives none is not asked for ever.
	if r.offset == r.bodyStart {
		return n, r.store.hideStoreError(r.ctx, err)
	}
	_ = r.Close() // The next read opens it again.
	return n, nil
}

func (r *reader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.offset
	case io.SeekEnd:
		offset += r.size
	}
	if offset < 0 {
		return 0, fmt.Errorf("seeking to %d in a blob", offset)
	}
	r.offset = offset
	return offset, nil
}

func (r *reader) Close() error {
	body := r.body
	if r.body = nil; body == nil {
		return nil
	}
	return body.Close()
}
