package collections

import (
	"context"
	"reflect"

	"github.com/tenure/tenure/internal/op"
)

// OnRemembered is On without the lookup, for a method that only reads and always reads the
// collection's tables. Settings never change and tables are never reused, so what is
// remembered is either right or makes the method fail. Only then is the collection looked up.
func OnRemembered[In interface{ name() string }, Out any](s *Service, method func(context.Context, *op.Call, Collection, In) (Out, error)) func(context.Context, *op.Call, In) (Out, error) {
	return func(ctx context.Context, c *op.Call, in In) (out Out, err error) {
		key := [3]string{c.Tenant, c.Namespace, in.name()}
		known, remembered := s.remembered.Load(key)
		if remembered {
			if out, err = method(ctx, c, known.(Collection), in); err == nil {
				return out, nil
			}
			s.remembered.Delete(key)
		}
		return On(s, func(ctx context.Context, c *op.Call, current Collection, in In) (Out, error) {
			if current.Indexed || !current.indexable() { // Any other may yet get its index.
				s.remembered.Store(key, current)
			}
			if reflect.DeepEqual(known, current) {
				return out, err
			}
			return method(ctx, c, current, in)
		})(ctx, c, in)
	}
}
