package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/ledger"
)

func (c *ledgerClient) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List procedures, and say which are served", Args: cobra.NoArgs}
	state := cmd.Flags().String("state", "", "only procedures in this `state`: Candidate, Active, Rejected or Suspended")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var all op.Page[ledger.Procedure]
		for query := (map[string]any{"limit": 500}); ; {
			if *state != "" {
				query["state"] = *state
			}
			var page op.Page[ledger.Procedure]
			if err := c.post(cmd.Context(), "procedures/query", query, &page); err != nil {
				return err
			}
			if all.Items, query["cursor"] = append(all.Items, page.Items...), page.NextCursor; page.NextCursor == nil {
				break
			}
		}
		rows := [][]string{{"ID", "STATE", "POLICY", "CONTEXT", "TRIALS", "MEAN GAIN"}}
		for _, p := range all.Items {
			var selected ledger.ProcedureSelection
			if p.State == ledger.Active {
				if err := c.post(cmd.Context(), "select", map[string]any{"policy_id": p.PolicyID, "context_id": p.ContextID}, &selected); err != nil {
					return err
				}
			}
			standing := string(p.State)
			if selected.Procedure != nil && selected.Procedure.ID == p.ID {
				standing += ", served"
			}
			rows = append(rows, []string{p.ID, standing, p.PolicyID, p.ContextID, strconv.Itoa(p.QualificationCount), fmt.Sprintf("%+.3f", p.MeanImprovement)})
		}
		return c.show(all, rows...)
	}
	return cmd
}

func (c *ledgerClient) suspendCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "suspend ID --reason TEXT", Short: "Withdraw an active procedure for good", Args: cobra.ExactArgs(1)}
	reason := cmd.Flags().String("reason", "", "why, for the record")
	_ = cmd.MarkFlagRequired("reason") // The flag exists.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var p ledger.Procedure
		if err := c.post(cmd.Context(), "procedures/suspend", map[string]any{"id": args[0], "reason": *reason}, &p); err != nil {
			return err
		}
		return c.show(p, []string{p.ID + " is Suspended, and no longer served."})
	}
	return cmd
}
