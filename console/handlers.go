package console

import (
	"net/http"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/runs/schedules"
)

type handlerRow struct {
	handlers.Handler
	Worker string
	Queued int
}

func (v *visit) handlers() error {
	found, err := call[op.Page[handlers.Handler]](v, "list_handlers", v.given(input{"namespace": v.Namespace, "limit": 100}, "cursor"))
	if err != nil {
		return err
	}
	page := struct {
		Rows       []handlerRow
		NextCursor *string
		Schedules  op.Page[schedules.Schedule]
	}{NextCursor: found.NextCursor}
	for _, h := range found.Items {
		row := handlerRow{Handler: h, Worker: "Temporal workflow", Queued: *h.Backlog}
		if h.Polling != nil {
			row.Worker = map[bool]string{true: "polling", false: "none"}[*h.Polling]
		}
		page.Rows = append(page.Rows, row)
	}
	if v.Offers("list_schedules") {
		page.Schedules, err = call[op.Page[schedules.Schedule]](v, "list_schedules", input{"namespace": v.Namespace, "limit": 100, "cursor": v.form.Get("schedules")})
	}
	if err != nil {
		return err
	}
	return v.show(http.StatusOK, "handlers", "Handlers", page)
}
