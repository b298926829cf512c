package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/client"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// SaveArtifact streams a file to the run. It is sent again after an outage if it can be rewound.
func (p *Pass) SaveArtifact(name, contentType string, content io.Reader) (a protocol.Artifact, err error) {
	server, remote := p.Service.(OverHTTP)
	if !remote {
		return a, errors.New("tenure: only a worker over HTTP saves artifacts")
	}
	if p.halted() != nil {
		return a, ErrInterrupted
	}
	source := &artifactSource{content: content}
	send := func() error {
		a, err = server.saveArtifact(p.ctx, protocol.SaveArtifact{Ref: p.ref, Name: name}, contentType, source)
		return err
	}
	if seeker, start := rewindable(content); seeker == nil {
		err = send()
	} else {
		err = client.Retry(p.ctx, p.retryBudget(), func() error {
			if source.stop() != nil {
				return nil // The fault is the file's, and is reported below.
			}
			source = &artifactSource{content: content}
			if _, err := seeker.Seek(start, io.SeekStart); err != nil {
				return err
			}
			return send()
		})
	}
	switch unread := source.stop(); {
	case unread != nil:
		err = unread
	case problem.Is(err, protocol.Lost):
		return a, p.halt(halt{lost: err})
	}
	if err != nil {
		err = fmt.Errorf("saving artifact %q: %w", name, err)
	}
	return a, err
}

// rewindable is nil for a reader that cannot seek, such as a file that is a pipe.
func rewindable(content io.Reader) (io.Seeker, int64) {
	if seeker, ok := content.(io.Seeker); ok {
		if start, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			return seeker, start
		}
	}
	return nil, 0
}

// artifactSource lends a reader to one request, whose transport may go on reading after the answer.
type artifactSource struct {
	mu      sync.Mutex
	content io.Reader
	err     error
}

func (s *artifactSource) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.content == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := s.content.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

// stop takes the reader back, and returns its own error if it had one.
func (s *artifactSource) stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.content = nil
	return s.err
}

func (h OverHTTP) saveArtifact(ctx context.Context, in protocol.SaveArtifact, contentType string, content io.Reader) (a protocol.Artifact, err error) {
	body, header, err := client.Form(in, in.Name, contentType, content)
	if err == nil {
		err = h.Client.Call(ctx, client.Request{Method: http.MethodPost, Path: "/v1/leases/artifact", Body: body, Header: header}, &a)
	}
	return a, err
}
