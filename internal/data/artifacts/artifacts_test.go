package artifacts_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/client"
	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
	"github.com/tenure/tenure/server"
)

func TestMain(m *testing.M) { Main(m) }

func TestAHandlersArtifactsAreListedAndDownloaded(t *testing.T) {
	t.Parallel()
	s := NewWorking(t, func(s *server.Settings) { s.Limits.Artifacts = 2 })
	s.Serve(tenure.NewHandler("render", tenure.Options{}, func(ctx *tenure.Context, _ any) (refusals []string, err error) {
		for _, file := range []struct {
			name    string
			content io.Reader
		}{
			{"out/page.html", strings.NewReader("draft")}, {"broken", iotest.ErrReader(errors.New("the disk failed"))},
			{"out/page.html", strings.NewReader("<h1>final</h1>")}, {"empty", io.MultiReader()}, {"third", strings.NewReader("x")},
		} {
			if _, err := tenure.SaveArtifact(ctx, file.name, "text/html", file.content); err != nil {
				refusals = append(refusals, err.Error())
			}
		}
		return refusals, nil
	}))
	id := s.Start("render", nil)
	Equal(t, s.Ended(id, "succeeded").Each("result", ""), []string{
		`saving artifact "broken": the disk failed`, `saving artifact "third": name: would take the run past its limit of 2 artifacts`,
	})
	path := "GET /v1/runs/" + id + "/artifacts"
	list := s.Do(path, nil).Want(200)
	Equal(t, append(list.Each("items", "name"), list.Each("items", "size")...), []string{"empty", "out/page.html", "0", "14"})
	page := path + "/" + list.Text("items.1.id")
	file := s.Do(page, nil).Want(200)
	Equal(t, []string{string(file.Body), file.Header.Get("Content-Disposition")}, []string{"<h1>final</h1>", "attachment; filename=page.html"})
	Equal(t, string(s.Do(page, nil, "Range", "bytes=4-8").Want(206).Body), "final")

	s.Do("GET /v1/runs/"+s.Start("echo", nil)+"/artifacts/"+list.Text("items.1.id"), nil).Refused(404, "not_found")
	s.As("rival", "admin", "*").Do(page, nil).Refused(404, "not_found")
	s.As("acme", "other", "run_read:default:echo").Do(page, nil).Refused(403, "forbidden")
}

func TestAnArtifactIsSentAgainAfterAnOutage(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	target, _ := url.Parse(s.URL)
	var failed atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/artifact") && !failed.Swap(true) {
			_, _ = io.CopyN(io.Discard, r.Body, 100_000)
			panic(http.ErrAbortHandler)
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	content := strings.Repeat("0123456789", 1<<20)
	s.At(proxy.URL).Serve(tenure.NewHandler("render", tenure.Options{MaxAttempts: 1}, func(ctx *tenure.Context, _ any) (tenure.Artifact, error) {
		return tenure.SaveArtifact(ctx, "digits", "", strings.NewReader(content))
	}))
	Equal(t, s.Ended(s.Start("render", nil), "succeeded").Text("result.sha256"), fmt.Sprintf("%x", sha256.Sum256([]byte(content))))
	Equal(t, failed.Load(), true)
}

func TestALeaseThatEndsDuringAnUploadSavesNothing(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/render", nil).Want(200)
	id := s.Start("render", nil)
	held := Object{"lease_token": s.Do("POST /v1/leases", Object{"handler": "render", "wait_seconds": 30}).Want(200).Text("lease_token")}
	s.Form("POST /v1/leases/artifact", Object{"lease_token": held["lease_token"], "name": "early.txt"}, "early.txt", "text/plain", []byte("in time")).Want(200)
	content, more := io.Pipe()
	defer more.Close()
	body, header, err := client.Form(held, "late.txt", "text/plain", content)
	Check(t, err)
	caller, err := client.New(s.URL, s.Key)
	Check(t, err)
	outcome := make(chan error, 1)
	go func() {
		outcome <- caller.Call(t.Context(), client.Request{Method: http.MethodPost, Path: "/v1/leases/artifact", Body: body, Header: header}, nil)
	}()
	_, err = more.Write(make([]byte, 64<<10))
	Check(t, err)
	Eventually(t, "the upload is under way", func() (begun bool) {
		Check(t, s.DB.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM loose_blobs)`).Scan(&begun))
		return begun
	})
	s.Do("POST /v1/leases/complete", held).Want(200)
	more.Close()
	Equal(t, problem.Is(Receive(t, outcome), "lease_lost"), true)
	s.Form("POST /v1/leases/artifact", held, "later.txt", "text/plain", nil).Refused(409, "lease_lost")
	Equal(t, s.Do("GET /v1/runs/"+id+"/artifacts", nil).Each("items", "name"), []string{"early.txt"})
}
