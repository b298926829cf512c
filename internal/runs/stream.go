package runs

import (
	"context"
	"encoding/json"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// storedEvent is an event as run_chunks holds it, and the data of its server-sent event. A reset has no stream.
type storedEvent struct {
	Stream string          `json:"stream,omitzero"`
	Step   *string         `json:"step"`
	Data   json.RawMessage `json:"data,omitzero"`
}

func (e storedEvent) name() string {
	if e.Stream == "" {
		return protocol.EventReset
	}
	return protocol.EventChunk
}

// streamEnd is the data of a stream's last event.
type streamEnd struct {
	Status      string  `json:"status"`
	ContinuedAs *string `json:"continued_as"`
}

type streamInput struct {
	Ref
	op.Paging
	Stream  string `json:"stream,omitzero" maxBytes:"64" doc:"Only the chunks of this stream, and every reset."`
	AfterID string `json:"after,omitzero" maxBytes:"19" pattern:"^[0-9]*$" doc:"The id of the last event that the reader has. Last-Event-ID and a cursor come before it."`
}

// start returns the id of the event after which the reader begins.
func (in streamInput) start(lastEventID string) (after int64, err error) {
	if after, err = resumeAt("after", in.AfterID, 0); err == nil {
		err = in.After(&after)
	}
	if err == nil {
		after, err = resumeAt("Last-Event-ID", lastEventID, after)
	}
	return max(after, 0), err
}

func (in streamInput) wants(e storedEvent) bool {
	return in.Stream == "" || e.Stream == "" || e.Stream == in.Stream
}

// streamPlace is a run and the id of the last event that a reader has.
type streamPlace struct {
	runID string
	after int64
}

// streamPage is some of the events after a place, and the run as it was then.
type streamPage struct {
	events []storedEvent
	more   bool
	ended  bool
	// end has no status if there is no such run.
	end streamEnd
}

// streamPageBytes is small, since each of thousands of slow readers may hold a page.
const streamPageBytes = 32 << 10

// readStreams gives each reader its next page. Readers that are woken together share this statement.
func (s *Service) readStreams(ctx context.Context, places []streamPlace) ([]streamPage, error) {
	ids, afters, pages := make([]string, len(places)), make([]int64, len(places)), make([]streamPage, len(places))
	for i, p := range places {
		ids[i], afters[i] = p.runID, p.after
	}
	return pages, postgres.EachByIndex(ctx, s.db, func(row pgx.Row) error {
		var n int
		var page streamPage
		var total, last int64
		var text []byte
		if err := row.Scan(&n, &page.ended, &page.end.Status, &page.end.ContinuedAs, &total, &last, &text); err != nil {
			return err
		}
		if err := jsonv2.Unmarshal(text, &page.events); err != nil {
			return err
		}
		// The first row may begin with events that the reader has.
		if len(page.events) > 0 {
			page.events, page.more = page.events[int64(len(page.events))-(last-afters[n-1]):], last < total
		}
		pages[n-1] = page
		return nil
	}, readStreamsSQL, ids, afters, streamPageBytes)
}

func (s *Service) nextEvents(ctx context.Context, id string, after int64) (streamPage, error) {
	page, err := s.chunks.Do(ctx, streamPlace{id, after})
	if err == nil && page.end.Status == "" {
		err = noSuchRun(id)
	}
	return page, err
}

func (s *Service) followStream(ctx context.Context, _ *op.Call, in streamInput, last string, send op.Send) error {
	after, err := in.start(last)
	if err != nil {
		return err
	}
	return s.watchers.follow(ctx, in.RunID, true, send, func() (ended bool, err error) {
		for page := (streamPage{more: true}); page.more && err == nil; {
			if page, err = s.nextEvents(ctx, in.RunID, after); err != nil {
				break
			}
			var events []op.Event
			for _, e := range page.events {
				if after++; in.wants(e) {
					events = append(events, op.Event{ID: strconv.FormatInt(after, 10), Name: e.name(), Data: e})
				}
			}
			if ended = page.ended && !page.more; ended {
				events = append(events, op.Event{Name: op.End, Data: page.end})
			}
			if len(events) > 0 {
				err = send(events...)
			}
		}
		return ended, err
	})
}

func (s *Service) readStream(ctx context.Context, _ *op.Call, in streamInput) (out op.Page[protocol.StreamEvent], err error) {
	after, err := in.start("")
	if err != nil {
		return out, err
	}
	var items []protocol.StreamEvent
	place := func(e protocol.StreamEvent) json.RawMessage { return json.RawMessage(e.ID) }
	for page, size := (streamPage{more: true}), 0; page.more && len(items) < in.Fetch(); {
		if size > pageBytes {
			return op.PageUpTo(items, place)
		}
		if page, err = s.nextEvents(ctx, in.RunID, after); err != nil {
			return out, err
		}
		for _, e := range page.events {
			if after++; in.wants(e) {
				items, size = append(items, protocol.StreamEvent{ID: strconv.FormatInt(after, 10), Event: e.name(), Stream: e.Stream, Step: e.Step, Data: e.Data}), size+len(e.Data)
			}
		}
	}
	return op.PageOf(in.Paging, items, place)
}
