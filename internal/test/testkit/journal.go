package testkit

// HeldLease is a lease that a test holds as a worker that uses the journal would. Its Response is the grant.
type HeldLease struct {
	Response
	client Client
}

// LeaseWithJournal takes the handler's next run.
func (c Client) LeaseWithJournal(handler string) HeldLease {
	c.T.Helper()
	return HeldLease{c.Do("POST /v1/leases", Object{"handler": handler, "wait_seconds": 60, "journal": true}).Want(200), c}
}

// Call posts a body, with the lease's token, to a route under /v1/leases/.
func (l HeldLease) Call(route string, body Object) Response {
	l.T.Helper()
	body["lease_token"] = l.Text("lease_token")
	return l.client.Do("POST /v1/leases/"+route, body)
}

// Append stores records. Its answer holds the whole journal.
func (l HeldLease) Append(records ...Object) Response {
	l.T.Helper()
	return l.Call("journal", Object{"records": records})
}
