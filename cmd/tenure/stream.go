package main

import (
	"fmt"
	"net/url"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

func streamRunCommand(c *remote) *cobra.Command {
	var stream string
	cmd := &cobra.Command{
		Use: "stream RUN_ID", Short: "Print what a run writes, until it ends", Args: cobra.ExactArgs(1),
		Long: "Print what a run writes, until it ends: texts as they are, and other chunks as lines of JSON. With --json, every event is a line of JSON.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.connect(); err != nil {
				return err
			}
			out := chunkPrinter{json: c.json}
			defer out.endLine()
			for event, err := range c.rest.Follow(cmd.Context(), runPath(args[0])+"/stream?stream="+url.QueryEscape(stream), "", retryBudget) {
				e := protocol.StreamEvent{ID: event.ID, Event: event.Name}
				if err == nil {
					err = jsonv2.Unmarshal(event.Data, &e)
				}
				if err != nil {
					return err
				}
				out.print(e)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&stream, "stream", "", "only the stream of this `name`")
	return cmd
}

// chunkPrinter begins a line for each step and stream.
type chunkPrinter struct {
	json, midLine bool
	source        string
}

func (p *chunkPrinter) endLine() {
	if p.midLine {
		fmt.Println()
	}
	p.midLine = false
}

func (p *chunkPrinter) print(e protocol.StreamEvent) {
	source, text := e.Stream, ""
	if e.Step != nil {
		source += " " + *e.Step
	}
	if source != p.source {
		p.endLine()
	}
	switch p.source = source; {
	case p.json:
		line, _ := jsonv2.Marshal(e) // It was JSON a moment ago.
		fmt.Println(string(line))
	case e.Event == protocol.EventReset:
		notice("Step %q is tried again: what it wrote above is void.", *e.Step)
	case e.Data[0] == '"' && jsonv2.Unmarshal(e.Data, &text) == nil:
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = printable(line)
		}
		fmt.Print(strings.Join(lines, "\n"))
		p.midLine = !strings.HasSuffix(text, "\n") && (text != "" || p.midLine)
	default:
		p.endLine()
		fmt.Println(printable(string(e.Data)))
	}
}
