package postgres

import (
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// Args collects the parameters of a statement that is put together from parts.
type Args []any

// Add returns the placeholder of a new parameter.
func (a *Args) Add(v any) string {
	*a = append(*a, v)
	return "$" + strconv.Itoa(len(*a))
}

// State returns the SQLSTATE of an error from Postgres, and "" for any other.
func State(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
