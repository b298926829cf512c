package client

import (
	"bufio"
	"context"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"
)

// Event is a server-sent event.
type Event struct {
	ID, Name string
	Data     []byte
}

const (
	// resumeBudget is how long a stream that was open may take to open again.
	resumeBudget = time.Minute
	// silenceLimit is three of the server's keep-alive intervals.
	silenceLimit = 45 * time.Second
)

// Follow yields the events at a path after the one whose id is last, up to the one named "end", which it leaves out.
// It tries for retryBudget to open the stream, and resumes one that breaks. An error is the last thing that it yields.
func (c *Client) Follow(ctx context.Context, path, last string, retryBudget time.Duration) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for over := false; !over; retryBudget = resumeBudget {
			err := Retry(ctx, retryBudget, func() (err error) {
				heard := false
				over, err = c.readEvents(ctx, path, last, func(e Event) bool {
					if heard = true; e.Data == nil {
						return true
					}
					last = e.ID
					return yield(e, nil)
				})
				if heard && ctx.Err() == nil {
					return nil // It was open, so the budget starts again.
				}
				return err
			})
			if err != nil && !over {
				yield(Event{}, err)
				return
			}
		}
	}
}

// readEvents reads one connection's events, and its comments as events without data. It is over at the end, or when each says so.
func (c *Client) readEvents(ctx context.Context, path, last string, each func(Event) bool) (over bool, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	silence := time.AfterFunc(silenceLimit, hangUp)
	defer silence.Stop()
	header := http.Header{"Accept": {"text/event-stream"}}
	if last != "" {
		header.Set("Last-Event-ID", last)
	}
	response, err := c.Open(ctx, Request{Method: http.MethodGet, Path: path, Header: header})
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	var e Event
	for lines := bufio.NewReader(response.Body); ; {
		silence.Reset(silenceLimit)
		line, err := lines.ReadString('\n')
		if silence.Stop(); err == io.EOF {
			return false, io.ErrUnexpectedEOF
		} else if err != nil {
			return false, err
		}
		switch field, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ": "); field {
		case "id":
			e.ID = value
		case "event":
			e.Name = value
		case "data":
			e.Data = []byte(value)
		case "":
			if e.Name == "end" || !each(e) {
				return true, nil
			}
			e = Event{}
		}
	}
}
