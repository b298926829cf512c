package collections

import (
	"context"
	"reflect"

	"github.com/tenure/tenure/internal/op"
)

// OnCached is On with a cached lookup. The method must be read-only and must always query the collection's
// tables. Settings never change and table names are never reused, so a stale entry makes the method fail. The
// collection is then looked up again, and the method retried if it has changed.
func OnCached[In interface{ name() string }, Out any](s *Service, method func(context.Context, *op.Call, Collection, In) (Out, error)) func(context.Context, *op.Call, In) (Out, error) {
	return func(ctx context.Context, c *op.Call, in In) (out Out, err error) {
		key := [3]string{c.Tenant, c.Namespace, in.name()}
		known, cached := s.cached.Load(key)
		if cached {
			if out, err = method(ctx, c, known.(Collection), in); err == nil {
				return out, nil
			}
			s.cached.Delete(key)
		}
		return On(s, func(ctx context.Context, c *op.Call, current Collection, in In) (Out, error) {
			if current.Indexed || !current.indexable() { // Do not cache one that may still get an HNSW index.
				s.cached.Store(key, current)
			}
			if reflect.DeepEqual(known, current) {
				return out, err
			}
			return method(ctx, c, current, in)
		})(ctx, c, in)
	}
}
