// Package canonical is a transactional document store. A change to documents, the fences (unique values)
// that it takes and the outbox events that announce it commit together or not at all.
//
// Events that share an ordering key form a lane, and only the lane's head event can be leased.
//
// Every transaction takes its locks in one order: its receipt, its namespace, then its
// documents, fences and lanes, each kind sorted. So transactions cannot deadlock.
package canonical

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/quota"
	"github.com/tenure/tenure/internal/platform/token"
)

// Service keeps the canonical stores of all tenants.
type Service struct {
	db       *pgxpool.Pool
	limits   limits.Limits
	draining <-chan struct{}
	due      *postgres.Group[topic, bool]
	parse    func([]byte) (exportLine, error)
	// transfers bounds the exports and restores, which hold a connection or a file for long.
	transfers *quota.Budget
}

// New returns the service. A lease that waits answers at once when draining is closed.
func New(db *pgxpool.Pool, registry *op.Registry, draining <-chan struct{}) *Service {
	s := &Service{db, registry.Limits, draining, nil, op.Parser[exportLine](registry), quota.New(quota.Size{Total: 6, Factor: 2})}
	s.due = postgres.NewGroup(s.areDue)
	return s
}

// lockNumber is the advisory lock of a thing inside the call's namespace. No part holds a NUL.
func lockNumber(c *op.Call, parts ...string) int64 {
	name := "canonical\x00" + c.Tenant + "\x00" + c.Namespace
	for _, part := range parts {
		name += "\x00" + part
	}
	return int64(binary.BigEndian.Uint64(token.Hash(name)))
}

// transfer runs an export or a restore once the tenant's share of them has room. Its statements take as long as the store is large.
func (s *Service) transfer(ctx context.Context, work func(context.Context) error) error {
	who := quota.ClaimantOf(ctx)
	waiting, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if s.transfers.Acquire(waiting, who, 1) != nil {
		return op.ShareFull("exports and restores")
	}
	defer s.transfers.Release(who, 1)
	return work(postgres.WithoutTimeLimit(ctx))
}

// pageBytes ends a page early, so that 500 large items are never in memory together.
const pageBytes = 8 << 20

// pageQuery is a SELECT, in parts, from tables of which one has the column size.
type pageQuery struct{ columns, from, order string }

// readPage runs the query. fields says where its columns go, and key where a row stands in its order.
func readPage[T, K any](ctx context.Context, db *pgxpool.Pool, p op.Paging, q pageQuery, args []any, fields func(*T) []any, key func(T) K) (op.Page[T], error) {
	// Filter on the running total of sizes, so that Postgres does not fetch (detoast) large values that are past the end of the page.
	rows, _ := db.Query(ctx, fmt.Sprintf(`
		SELECT * FROM (
			SELECT %s, sum(size) OVER so_far - size AS bytes_before, size FROM %s
			WINDOW so_far AS (ORDER BY %s ROWS UNBOUNDED PRECEDING) ORDER BY %[3]s LIMIT %d) page
		WHERE bytes_before < %d ORDER BY bytes_before`, q.columns, q.from, q.order, p.Fetch(), pageBytes), args...)
	var before, size int64
	items, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (item T, err error) {
		err = row.Scan(append(fields(&item), &before, &size)...)
		return item, err
	})
	if err != nil {
		return op.Page[T]{}, err
	}
	if len(items) < p.Fetch() && before+size >= pageBytes {
		return op.PageUpTo(items, key)
	}
	return op.PageOf(p, items, key)
}
