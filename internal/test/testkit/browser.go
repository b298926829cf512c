package testkit

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tenure/tenure/internal/platform/devstack"
)

// Page is a page in a Chromium of its own, which ends with the test.
type Page struct {
	t       testing.TB
	calls   *json.Encoder
	answers *json.Decoder
}

var browserPath = sync.OnceValues(func() (string, error) {
	if err := sdkTools(); err != nil {
		return "", err
	}
	install := Command(nil, Root("scripts", "install-browser"))
	var log strings.Builder
	install.Stderr = &log
	path, err := install.Output()
	if err != nil {
		return "", fmt.Errorf("installing Chromium: %w\n%s", err, &log)
	}
	return strings.TrimSpace(string(path)), nil
})

// NewPage opens a URL. The options are those of Playwright's newPage.
func NewPage(t testing.TB, url string, options Object) *Page {
	t.Helper()
	path, err := browserPath()
	Check(t, err)
	settings, err := json.Marshal(options)
	Check(t, err)
	driver := Command([]string{toolPath()}, "env", "node", Root("internal/test/browser/page.mjs"), path, string(settings))
	driver.Stderr = t.Output()
	in, err := driver.StdinPipe()
	Check(t, err)
	out, err := driver.StdoutPipe()
	Check(t, err)
	exited, err := devstack.StartChild(driver, syscall.SIGKILL)
	Check(t, err)
	t.Cleanup(func() {
		in.Close()
		<-exited
	})
	p := &Page{t, json.NewEncoder(in), json.NewDecoder(out)}
	p.Call("goto", url)
	return p
}

// Call calls a method of Playwright's Page, such as "click". The response's body is what that returned.
func (p *Page) Call(method string, args ...any) Response {
	p.t.Helper()
	Check(p.t, p.calls.Encode(append([]any{method}, args...)))
	var answer struct {
		Value json.RawMessage
		Error string
	}
	if Check(p.t, p.answers.Decode(&answer)); answer.Error != "" {
		p.t.Fatal(answer.Error)
	}
	return Response{T: p.t, Body: answer.Value}
}

// Shows waits until the first element that a selector matches has exactly that text.
func (p *Page) Shows(selector, text string) {
	p.t.Helper()
	var shown string
	defer func() {
		if shown != text {
			p.t.Logf("%s has %q", selector, shown)
		}
	}()
	Eventually(p.t, fmt.Sprintf("%s has %q", selector, text), func() bool {
		shown = p.Call("textContent", selector).Text("")
		return shown == text
	})
}
