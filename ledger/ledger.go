// Package ledger admits evaluations and decides which procedures are active.
//
// A receipt is never changed. Only an accepted one moves a procedure's statistics,
// and it does so in the transaction that stores it. Every outcome, and every decision
// but a person's withdrawal, comes from one pure function, standing.advance.
//
// It is part of the tenure program, and not a Go API for users.
package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
)

// Service keeps the ledgers of all tenants.
type Service struct {
	// RequireUpgraded refuses, during an upgrade, what the older processes would lose.
	RequireUpgraded func(context.Context) error

	db        *pgxpool.Pool
	snapshots *lru.Cache[ProcedureRef, snapshot]
}

// New returns the service.
func New(db *pgxpool.Pool) *Service {
	snapshots, _ := lru.New[ProcedureRef, snapshot](keptSnapshots) // Only a size below 1 fails.
	return &Service{db: db, snapshots: snapshots}
}

// The limits on texts, as the maxBytes tags repeat them.
const (
	MaxIDBytes        = 512
	MaxReferenceBytes = 2048
)

// Registration says who first registered an entry, and when.
type Registration struct {
	CreatedBy authz.Actor `json:"created_by"`
	CreatedAt time.Time   `json:"created_at"`
}

// CaseEvidence is the evidence_ref of a case that has no other. A procedure that was
// tuned on the case lists it among its source_refs.
func CaseEvidence(caseID string) string { return "case:" + caseID }

// SortCases puts cases in the order in which to submit them: by the SHA-256 of the context's id, a newline and the case's id. The
// rules' error bounds need an order that is independent of the outcomes. A file's order groups similar cases, finishing order
// depends on the outcome, and hashing the procedure's id would let a proposer try ids until the order was lucky.
func SortCases[T any](contextID string, cases []T, id func(T) string) {
	type placed struct {
		place [sha256.Size]byte
		index int
	}
	order := make([]placed, len(cases))
	for i, c := range cases {
		order[i] = placed{sha256.Sum256([]byte(contextID + "\n" + id(c))), i}
	}
	slices.SortFunc(order, func(a, b placed) int { return bytes.Compare(a.place[:], b.place[:]) })
	given := slices.Clone(cases)
	for i, p := range order {
		cases[i] = given[p.index]
	}
}
