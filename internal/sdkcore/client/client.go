// Package client calls a Tenure server, for the command line and for Go workers.
package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/platform/problem"
)

// Client holds an address and a credential.
type Client struct {
	url, key string
	http     *http.Client
}

// EnvFile is where "tenure dev" leaves its address and key.
const EnvFile = ".tenure/env"

// New returns a client. An empty url or key is read from TENURE_URL or
// TENURE_API_KEY, and failing those from EnvFile.
func New(url, key string) (*Client, error) {
	url, key = cmp.Or(url, os.Getenv("TENURE_URL")), cmp.Or(key, os.Getenv("TENURE_API_KEY"))
	if url == "" || key == "" {
		saved := ReadEnv(EnvFile)
		// The development key is for the development server alone.
		if url = cmp.Or(url, saved["TENURE_URL"]); strings.TrimRight(url, "/") == saved["TENURE_URL"] {
			key = cmp.Or(key, saved["TENURE_API_KEY"])
		}
	}
	if url == "" || key == "" {
		return nil, fmt.Errorf(`set TENURE_URL and TENURE_API_KEY, or run where "tenure dev" wrote %s`, EnvFile)
	}
	if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		return nil, fmt.Errorf("the server's URL %q must begin with http:// or https://", url)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	return &Client{strings.TrimRight(url, "/"), key, &http.Client{Transport: transport}}, nil
}

// ReadEnv returns the variables of a file of "export NAME=value" lines, or none if it cannot be read.
func ReadEnv(path string) map[string]string {
	text, _ := os.ReadFile(path)
	variables := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "="); ok {
			variables[name] = strings.Trim(value, "'")
		}
	}
	return variables
}

// Request is one call. Path includes the query.
type Request struct {
	Method, Path string
	Body         any
	Header       http.Header
}

// Call sends a request and decodes the answer into out, which a 204 leaves as it
// is. A refusal is a *problem.Problem.
func (c *Client) Call(ctx context.Context, r Request, out any) error {
	response, err := c.Open(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || out == nil || response.StatusCode == http.StatusNoContent {
		return err
	}
	return jsonv2.Unmarshal(body, out)
}

// Open sends a request and returns a successful response, whose body the caller closes.
// A Body that is an io.Reader is sent as it is.
func (c *Client) Open(ctx context.Context, r Request) (*http.Response, error) {
	body, _ := r.Body.(io.Reader)
	if body == nil && r.Body != nil {
		text, err := jsonv2.Marshal(r.Body)
		if err != nil {
			return nil, problem.Invalid("body", "%v", err)
		}
		body = bytes.NewReader(text)
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, c.url+r.Path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.key)
	request.Header.Set("Content-Type", "application/json")
	for name, values := range r.Header {
		request.Header[name] = values
	}
	response, err := c.http.Do(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	var p problem.Problem
	if jsonv2.UnmarshalRead(io.LimitReader(response.Body, 1<<20), &p) != nil || p.Code == "" {
		p = *problem.New(response.StatusCode, "unexpected_response", "%s answered %s", c.url, response.Status)
		p.Retryable = p.Retryable || response.StatusCode > http.StatusNotImplemented
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	p.RetryAfter = time.Duration(seconds) * time.Second
	return nil, &p
}
