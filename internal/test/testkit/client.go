package testkit

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Object is a JSON object.
type Object = map[string]any

// Client calls a frontend over HTTP, as a user's program would.
type Client struct {
	T        testing.TB
	URL, Key string
}

var httpClient = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 10 * time.Second}}

// Response is a whole answer.
type Response struct {
	T      testing.TB
	Status int
	Header http.Header
	Body   []byte
}

// Omit leaves out the header whose value it is.
const Omit = "\x00"

// Try sends "METHOD /path?query" and may be called from any goroutine. A body that
// is a string or bytes goes as it is, any other as JSON. headers are names and values in turn.
func (c Client) Try(route string, body any, headers ...string) (Response, error) {
	var content []byte
	var err error
	switch b := body.(type) {
	case nil:
	case string:
		content = []byte(b)
	case []byte:
		content = b
	default:
		if content, err = json.Marshal(b); err != nil {
			return Response{}, err
		}
	}
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, c.URL+path, bytes.NewReader(content))
	if err != nil {
		return Response{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i+1] == Omit {
			request.Header.Del(headers[i])
		}
	}
	request.Host = request.Header.Get("Host")
	response, err := httpClient.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	content, err = io.ReadAll(response.Body)
	noteResponse(c.T, request, response.StatusCode)
	return Response{c.T, response.StatusCode, response.Header, content}, err
}

// Do is Try that stops the test if no answer comes.
func (c Client) Do(route string, body any, headers ...string) Response {
	c.T.Helper()
	response, err := c.Try(route, body, headers...)
	Check(c.T, err)
	return response
}

// With returns a client of the same frontend with another key.
func (c Client) With(key string) Client { return Client{c.T, c.URL, key} }

// At returns a client of another frontend with the same key.
func (c Client) At(url string) Client { return Client{c.T, url, c.Key} }

// Want stops the test unless the answer has that status.
func (r Response) Want(status int) Response {
	r.T.Helper()
	if r.Status != status {
		r.T.Fatalf("status %d, want %d: %.2000s", r.Status, status, r.Body)
	}
	return r
}

// Refused stops the test unless the answer is that problem and its detail holds every part.
func (r Response) Refused(status int, code string, parts ...string) {
	r.T.Helper()
	r.Want(status)
	Equal(r.T, r.Header.Get("Content-Type"), "application/problem+json")
	Equal(r.T, r.Text("code"), code)
	Contains(r.T, r.Text("detail"), parts...)
}

// Raw returns the JSON at a path such as "items.0.id", as it was spelled, or "" if there is none.
func (r Response) Raw(path string) string {
	value := json.RawMessage(bytes.TrimSpace(r.Body))
	for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		var members map[string]json.RawMessage
		var items []json.RawMessage
		index, err := strconv.Atoi(part)
		switch {
		case json.Unmarshal(value, &members) == nil:
			value = members[part]
		case err == nil && json.Unmarshal(value, &items) == nil && index < len(items):
			value = items[index]
		default:
			return ""
		}
	}
	return string(value)
}

// Decode fills v from the JSON at a path. The empty path is the whole body.
func (r Response) Decode(path string, v any) {
	r.T.Helper()
	if err := json.Unmarshal([]byte(r.Raw(path)), v); err != nil {
		r.T.Fatalf("at %q: %v: %.2000s", path, err, r.Body)
	}
}

// Text returns the string at a path.
func (r Response) Text(path string) (s string) {
	r.T.Helper()
	r.Decode(path, &s)
	return s
}

// Each returns the field at a path of each item of the array at another. Strings come without their quotes.
func (r Response) Each(array, field string) []string {
	r.T.Helper()
	var items []json.RawMessage
	r.Decode(array, &items)
	values := make([]string, len(items))
	for i, item := range items {
		values[i] = Response{T: r.T, Body: item}.Raw(field)
		if strings.HasPrefix(values[i], `"`) {
			Check(r.T, json.Unmarshal([]byte(values[i]), &values[i]))
		}
	}
	return values
}
