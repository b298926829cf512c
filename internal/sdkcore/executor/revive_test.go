package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

func stored(err error) error {
	return revive(&protocol.JournalEntry{Key: "k", Error: new(describe(err, "k", "")), Hint: hintOf(err)})
}

type apiError struct {
	Status  int
	Request *http.Request
}

func (e apiError) Error() string { return fmt.Sprint("status ", e.Status) }

func TestStoredFailureMatchesWhatTheFirstErrorDid(t *testing.T) {
	_, missing := os.Open("no such file")
	for _, err := range []error{io.EOF, fmt.Errorf("reading: %w", io.EOF), errors.Join(context.Canceled, io.EOF), missing, errors.New("another")} {
		again := stored(err)
		for _, sentinel := range []error{io.EOF, io.ErrUnexpectedEOF, context.Canceled, fs.ErrNotExist, syscall.ENOENT} {
			if errors.Is(again, sentinel) != errors.Is(err, sentinel) || again.Error() != err.Error() {
				t.Errorf("%v comes back as %v, and differs on %v", err, again, sentinel)
			}
		}
	}
	if path, ok := errors.AsType[*fs.PathError](stored(missing)); !ok || path.Error() != missing.Error() {
		t.Errorf("%v comes back as %v", missing, path)
	}
}

func TestStoredFailureKeepsPlainFieldsAndNothingBehindAPointer(t *testing.T) {
	err := &Failure{Code: "limited", Retryable: true, RetryAfter: time.Minute, Err: apiError{429, &http.Request{Host: "secret"}}}
	again := stored(err)
	if api, _ := errors.AsType[apiError](again); api != (apiError{Status: 429}) || strings.Contains(string(hintOf(err)), "secret") {
		t.Errorf("got %+v from %s", api, hintOf(err))
	}
	if retryAfterOf(again) != time.Minute || isPermanent(again) || !isPermanent(stored(&Failure{Err: io.EOF})) {
		t.Errorf("%s does not say how to retry", hintOf(err))
	}
}
