package keys_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// A view in the table's place stalls each read of a live key after it has taken its snapshot.
func TestRequestIsNeverAnsweredByAReadThatBeganBeforeIt(t *testing.T) {
	t.Parallel()
	s := New(t)
	exec := func(sql string) {
		_, err := s.DB.Exec(t.Context(), sql)
		Check(t, err)
	}
	exec(`CREATE TABLE gate (); ALTER TABLE api_keys RENAME TO stored;
		CREATE FUNCTION pass(revoked timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
			BEGIN IF revoked IS NULL THEN LOCK gate IN ACCESS SHARE MODE; END IF; RETURN revoked; END $$;
		CREATE VIEW api_keys AS SELECT tenant, subject, id, grants, expires_at, secret_hash, pass(revoked_at) AS revoked_at FROM stored`)
	gate, err := s.DB.Begin(t.Context())
	Check(t, err)
	_, err = gate.Exec(t.Context(), `LOCK gate`)
	Check(t, err)

	var early errgroup.Group
	var before Response
	early.Go(func() (err error) {
		before, err = s.Try("GET /v1/whoami", nil)
		return err
	})
	Eventually(t, "the read stalls", func() (stalled bool) {
		Check(t, s.DB.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'gate'::regclass AND NOT granted)`).Scan(&stalled))
		return stalled
	})
	exec(`UPDATE stored SET revoked_at = now()`)
	s.Do("GET /v1/whoami", nil).Refused(401, "unauthenticated")

	Check(t, gate.Rollback(t.Context()))
	Check(t, early.Wait())
	before.Want(200)
	s.Do("GET /v1/whoami", nil).Refused(401, "unauthenticated")
}

func TestConcurrentRequestsAreEachTheirOwnKeys(t *testing.T) {
	t.Parallel()
	s := New(t)
	var requests errgroup.Group
	subjects := []string{"a", "b", "c"}
	clients := []Client{s.As("acme", "a", "*"), s.As("acme", "b", "*"), s.As("acme", "c", "*")}
	answers := make([]Response, 150)
	for i := range answers {
		requests.Go(func() (err error) {
			answers[i], err = clients[i%3].Try("GET /v1/whoami", nil)
			return err
		})
	}
	Check(t, requests.Wait())
	for i, answer := range answers {
		Equal(t, answer.Want(200).Text("subject"), subjects[i%3])
	}
}
