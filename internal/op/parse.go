package op

import "reflect"

// Parser returns a function that reads a T from JSON as strictly as a request's body
// is read. Call it while the registry is being filled.
func Parser[T any](r *Registry) func(document []byte) (T, error) {
	schema := r.models.inline(reflect.TypeFor[T]())
	return func(document []byte) (v T, err error) {
		err = r.fill(&v, document, schema, false)
		return v, err
	}
}
