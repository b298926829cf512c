package testkit

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

// patience is how long a test waits for what should happen at once. It bounds a hang and measures nothing.
const patience = 3 * time.Minute

// Check stops the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal stops the test unless got and want are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

// Contains stops the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.4000s", part, text)
		}
	}
}

// Eventually waits for a state that nothing signals. It looks less often as it waits, so as not to slow a busy machine further.
func Eventually(t testing.TB, what string, reached func() bool) {
	t.Helper()
	for began := time.Now(); !reached(); {
		waited := time.Since(began)
		if waited > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(min(25*time.Millisecond+waited/10, 200*time.Millisecond))
	}
}

// Receive returns the channel's next value, or stops the test if none comes.
func Receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("gave up waiting on a channel")
	}
	return v
}
