// Package temporal is Tenure's client of Temporal: it starts and signals the runs'
// workflows, and polls their queues for workers that speak only HTTP.
package temporal

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"

	"github.com/tenure/tenure/internal/platform/problem"
)

// Config says where Temporal is.
type Config struct {
	Address, Namespace string
	// TaskQueue is the queue of Tenure's own worker and the prefix of all others.
	// Installations that share a Temporal namespace need one each.
	TaskQueue string
	UIURL     string
	// ConsoleURL is where Tenure's own pages are, or empty.
	ConsoleURL string
	// RolloverEvents is the length of history at which a run's workflow continues as new.
	RolloverEvents int

	TLS    *tls.Config
	APIKey string
}

// DefaultConfig is a Temporal on this machine.
func DefaultConfig() Config {
	return Config{Address: "127.0.0.1:7233", Namespace: "default", TaskQueue: "tenure", RolloverEvents: 2000}
}

// Client is a connection to Temporal, made when it is first used.
type Client struct {
	Config
	SDK client.Client
}

// Open returns the client. Temporal need not be up.
func Open(config Config, logger *slog.Logger) (*Client, error) {
	options := client.Options{
		HostPort: config.Address, Namespace: config.Namespace,
		Logger: log.NewStructuredLogger(slog.New(warningsOnly{logger.Handler()})),
		ConnectionOptions: client.ConnectionOptions{
			TLS: config.TLS,
			DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
				MinConnectTimeout: 10 * time.Second,
			})},
		},
	}
	if config.APIKey != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(config.APIKey)
	}
	sdk, err := client.NewLazyClient(options)
	return &Client{config, sdk}, err
}

// warningsOnly drops what the SDK says of ordinary work.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}

// Close ends the connection.
func (c *Client) Close() { c.SDK.Close() }

// Ping fails unless Temporal answers and has the namespace.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.SDK.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: c.Namespace})
	return err
}

// Queue is the task queue of one version of a tenant's handler.
func (c *Client) Queue(tenant, namespace, handler string, version int) string {
	return fmt.Sprintf("%s/%s/%s/%s/v%d", c.TaskQueue, tenant, namespace, handler, version)
}

// Owns reports whether a task queue is one of Tenure's, or of Temporal's own making.
func (c *Client) Owns(queue string) bool {
	return queue == c.TaskQueue || strings.HasPrefix(queue, c.TaskQueue+"/") || strings.HasPrefix(queue, "/_sys/")
}

// URL is the run's page in the Temporal UI, or nil if the UI's address is not set.
func (c *Client) URL(runID string) *string {
	if c.UIURL == "" {
		return nil
	}
	return new(fmt.Sprintf("%s/namespaces/%s/workflows/%s", strings.TrimRight(c.UIURL, "/"), url.PathEscape(c.Namespace), runID))
}

// RefusedForGood reports whether Temporal would refuse the same request again, as it does a workflow's 10,001st signal.
func RefusedForGood(err error) bool {
	_, invalid := errors.AsType[*serviceerror.InvalidArgument](err)
	return invalid
}

// Explain turns the error of a call to Temporal into what a caller is told.
func Explain(err error) *problem.Problem {
	switch s := serviceerror.ToStatus(err); s.Code() {
	case codes.ResourceExhausted:
		return problem.New(http.StatusTooManyRequests, "temporal_limit", "Temporal refused the call for one of its limits: %s", s.Message())
	case codes.PermissionDenied, codes.Unauthenticated, codes.InvalidArgument, codes.FailedPrecondition, codes.NotFound:
		return problem.New(http.StatusServiceUnavailable, "unavailable", "Temporal refused the call: %s", s.Message())
	default:
		return problem.New(http.StatusServiceUnavailable, "unavailable", "Temporal is not answering: try again")
	}
}

func notFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}

// orGone takes the end of a workflow or an activity for success: there is nobody left to tell.
func orGone(err error) error {
	if notFound(err) {
		return nil
	}
	return err
}
