package postgres

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/platform/quota"
)

// gate makes a caller wait for room in its share before it asks the pool for a connection.
// It is the pool's tracer, which is the one hook that runs before the pool's own queue.
type gate struct {
	// tenants is smaller than the pool, so a connection is always left for Tenure's own work, such as
	// authentication. That work has a budget apart, which keeps one kind of it from crowding out another.
	tenants, own *quota.Budget
	waited       atomic.Int64

	mu      sync.Mutex
	holders map[*pgx.Conn]quota.Claimant
}

func share(config *pgxpool.Config) {
	size := int64(config.MaxConns)
	g := &gate{
		tenants: quota.New(quota.Size{Total: max(1, size-1), Reserve: size / 5, Factor: 3}),
		own:     quota.New(quota.Size{Total: size, Factor: 3}),
		holders: map[*pgx.Conn]quota.Claimant{},
	}
	config.ConnConfig.Tracer = g
	afterConnect(config, func(_ context.Context, conn *pgx.Conn) error {
		// A hijacked connection is never released, and a broken one keeps its place in the pool until it has closed.
		closed := conn.PgConn().CleanupDone()
		go func() {
			<-closed
			g.release(conn)
		}()
		return nil
	})
}

// WaitTime is how long callers have waited in all, for their shares and for the pool.
func WaitTime(pool *pgxpool.Pool) time.Duration {
	waited := pool.Stat().EmptyAcquireWaitTime()
	if g, ok := pool.Config().ConnConfig.Tracer.(*gate); ok {
		waited += time.Duration(g.waited.Load())
	}
	return waited
}

func (g *gate) budgetOf(c quota.Claimant) *quota.Budget {
	if c.IsTenant() {
		return g.tenants
	}
	return g.own
}

// turnedAway marks the context of a caller that gave up before it had room.
type turnedAway struct{}

// TraceAcquireStart cannot fail. It need not: it stops waiting only when ctx has ended, and the pool refuses such a context.
func (g *gate) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	c := quota.ClaimantOf(ctx)
	budget := g.budgetOf(c)
	if budget.TryAcquire(c, 1) {
		return ctx
	}
	started := time.Now()
	err := budget.Acquire(ctx, c, 1)
	g.waited.Add(int64(time.Since(started)))
	if err != nil {
		return context.WithValue(ctx, turnedAway{}, true)
	}
	return ctx
}

func (g *gate) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, data pgxpool.TraceAcquireEndData) {
	switch c := quota.ClaimantOf(ctx); {
	case data.Err == nil:
		g.mu.Lock()
		defer g.mu.Unlock()
		g.holders[data.Conn] = c
	case ctx.Value(turnedAway{}) == nil:
		g.budgetOf(c).Release(c, 1)
	}
}

func (g *gate) TraceRelease(_ *pgxpool.Pool, data pgxpool.TraceReleaseData) {
	if !data.Conn.IsClosed() {
		g.release(data.Conn)
	}
}

func (g *gate) release(conn *pgx.Conn) {
	g.mu.Lock()
	c, held := g.holders[conn]
	delete(g.holders, conn)
	g.mu.Unlock()
	if held {
		g.budgetOf(c).Release(c, 1)
	}
}

// A tracer must have the next two methods.

func (*gate) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (*gate) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
