package objects_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/tenure/tenure/internal/data/blobs"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func TestMain(m *testing.M) { Main(m) }

func object(bucket, key string) string {
	return "/v1/buckets/" + bucket + "/object?key=" + url.QueryEscape(key)
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

// files lists what the stack's folder of objects holds.
func files(s *Stack) (found []string) {
	Check(s.T, filepath.WalkDir(strings.TrimPrefix(s.Settings.ObjectsURL, "file://"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = append(found, path)
		}
		return nil
	}))
	return found
}

func sweep(s *Stack) {
	store, err := blobs.Open(s.T.Context(), s.Settings.ObjectsURL, s.DB, slog.New(slog.DiscardHandler))
	Check(s.T, err)
	Check(s.T, store.Sweep(s.T.Context()))
}

func roundTrip(t *testing.T, s *Stack) {
	// The largest is more than one part of an upload to S3.
	for _, size := range []int{0, 1, 17<<20 + 1} {
		content, at := noise(size), object("files", "a/b.bin")
		put := s.Do("PUT "+at, content, "Content-Type", "image/png").Want(200)
		Equal(t, []string{put.Text("sha256"), put.Raw("size"), put.Header.Get("ETag")}, []string{digest(content), fmt.Sprint(size), `"` + digest(content) + `"`})
		got := s.Do("GET "+at, nil).Want(200)
		Equal(t, []string{digest(got.Body), got.Header.Get("Content-Type")}, []string{digest(content), "image/png"})
		if size > 1 {
			Equal(t, s.Do("GET "+at, nil, "Range", "bytes=9000000-9000099").Want(206).Body, content[9_000_000:9_000_100])
			Equal(t, s.Do("GET "+at, nil, "Range", "bytes=-5").Want(206).Body, content[size-5:])
			s.Do("GET "+at, nil, "Range", "bytes=99999999-").Refused(416, "invalid_range")
		}
	}
	Equal(t, s.Do("GET /ready", nil).Text("checks.objects"), "ok")
}

func TestObjectsComeBackAsTheyWent(t *testing.T) {
	t.Parallel()
	roundTrip(t, New(t))
}

func TestObjectsLiveInS3AndItsOutageIsA503(t *testing.T) {
	store := OwnS3(t)
	address, endpoint, _ := strings.Cut(store.URL(), "endpoint=")
	target, err := url.Parse(endpoint)
	Check(t, err)
	// The first download of the largest object breaks off in the middle.
	var cut atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.ContentLength > 17<<20 && !cut.Swap(true) {
			r.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(io.LimitReader(r.Body, 5<<20), iotest.ErrReader(io.ErrUnexpectedEOF)), r.Body}
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	s := New(t, func(s *server.Settings) { s.ObjectsURL = address + "endpoint=" + front.URL })
	roundTrip(t, s)
	Equal(t, cut.Load(), true)
	Equal(t, CountS3Objects(t, store), 3)
	breakOff(s, object("files", "broken"), 20<<20, func() {})
	s.Do("GET "+object("files", "broken"), nil).Want(404)
	_, err = s.DB.Exec(t.Context(), `UPDATE loose_blobs SET sweep_after = now()`)
	Check(t, err)
	sweep(s)
	Equal(t, CountS3Objects(t, store), 1)

	store.Kill()
	refusal := s.Do("PUT "+object("files", "late"), "x")
	refusal.Refused(503, "unavailable", "object store")
	Equal(t, strings.Contains(string(refusal.Body), "127.0.0.1"), false)
	Equal(t, s.Do("GET /ready", nil).Want(200).Text("checks.objects"), "down")
}

// breakOff sends the first bytes of an upload, calls meanwhile, and hangs up.
func breakOff(s *Stack, path string, size int, meanwhile func()) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	Check(s.T, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", path, s.Key, size+1, noise(size))
	Check(s.T, err)
	meanwhile()
	if conn.(*net.TCPConn).CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, conn) // Until the server is done with the request.
	}
}

func TestAnUploadThatBreaksOffLeavesNothing(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Do("PUT "+object("files", "old"), "first").Want(200)
	for _, key := range []string{"old", "new"} {
		breakOff(s, object("files", key), 1<<20, func() {
			Eventually(t, "the upload is under way", func() bool { return len(files(s)) == 2 })
			sweep(s)
			Equal(t, len(files(s)), 2)
		})
		sweep(s)
		Equal(t, len(files(s)), 1)
	}
	Equal(t, s.Do("GET /v1/buckets/files/objects", nil).Each("items", "key"), []string{"old"})
	Equal(t, string(s.Do("GET "+object("files", "old"), nil).Body), "first")
}

func TestTheBytesOfAKilledServerAndOfReplacedObjectsAreSwept(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Do("PUT "+object("files", "kept"), "first").Want(200)
	s.Do("PUT "+object("files", "kept"), "second").Want(200)
	process, client := s.ServeProcess(FreeAddress(t))
	breakOff(&Stack{Client: client}, object("files", "new"), 1<<20, func() {
		Eventually(t, "the upload is under way", func() bool { return len(files(s)) == 3 })
		process.Kill()
	})
	s.Do("GET "+object("files", "new"), nil).Want(404)
	sweep(s)
	Equal(t, len(files(s)), 3)
	_, err := s.DB.Exec(t.Context(), `UPDATE loose_blobs SET sweep_after = sweep_after - interval '1 day'`)
	Check(t, err)
	sweep(s)
	Equal(t, len(files(s)), 1)
	Equal(t, string(s.Do("GET "+object("files", "kept"), nil).Body), "second")
}

func TestObjectConditionsHold(t *testing.T) {
	t.Parallel()
	s, at := New(t), object("files", "k")
	s.Do("PUT "+at, "one", "If-Match", "*").Refused(412, "precondition_failed", "no object")
	first := s.Do("PUT "+at, "one", "If-None-Match", "*").Want(200).Text("etag")
	s.Do("PUT "+at, "two", "If-None-Match", "*").Refused(412, "precondition_failed", first)
	s.Do("PUT "+at+"&sha256="+first, "two").Refused(400, "invalid_request", "sha256")
	s.Do("GET "+at, nil, "If-None-Match", first).Want(304)

	var wins atomic.Int32
	var racers sync.WaitGroup
	for i := range 8 {
		racers.Go(func() {
			if r, _ := s.Try("PUT "+at, fmt.Sprint(i), "If-Match", `"`+first+`"`); r.Status == 200 {
				wins.Add(1)
			}
		})
	}
	racers.Wait()
	Equal(t, wins.Load(), 1)
	s.Do("GET "+at, nil, "If-Match", first).Refused(412, "precondition_failed")
	s.Do("DELETE "+at, nil, "If-Match", first).Refused(412, "precondition_failed")

	s.Do("PUT "+at, "three", "Idempotency-Key", "a").Want(200)
	Equal(t, s.Do("PUT "+at, "three", "Idempotency-Key", "a").Want(200).Header.Get("Idempotent-Replayed"), "true")
	s.Do("PUT "+at, "four", "Idempotency-Key", "a").Refused(409, "idempotency_conflict")
	Equal(t, s.Do("DELETE "+at, nil, "If-Match", digest([]byte("three"))).Want(200).Raw("deleted"), "1")
	Equal(t, s.Do("DELETE "+at, nil).Want(200).Raw("deleted"), "0")
}

func TestKeysStayInsideTheirBucket(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	s := New(t, func(s *server.Settings) { s.ObjectsURL = blobs.FolderURL(filepath.Join(root, "a", "b", "store")) })
	keys := []string{"%2e%2e", "../../x", "../other/x", "/x", "X", "x", "x\r\n", "x/", "ü 🙂"}
	for _, key := range keys {
		s.Do("PUT "+object("files", key), key).Want(200)
	}
	for _, key := range keys {
		Equal(t, string(s.Do("GET "+object("files", key), nil).Want(200).Body), key)
	}
	Equal(t, len(files(s)), len(keys))
	Equal(t, files(&Stack{Client: s.Client, Settings: server.Settings{ObjectsURL: root}}), files(s))

	first := s.Do("GET /v1/buckets/files/objects?limit=5", nil)
	rest := s.Do("GET /v1/buckets/files/objects?cursor="+first.Text("next_cursor"), nil)
	Equal(t, append(first.Each("items", "key"), rest.Each("items", "key")...), keys)
	Equal(t, s.Do("GET /v1/buckets/files/objects?prefix=%25", nil).Each("items", "key"), keys[:1])
	s.Do("GET "+object("other", "x"), nil).Want(404)
	s.Do("GET "+object("files", "x")+"&namespace=other", nil).Want(404)
	stranger := s.As("rival", "admin", "*")
	stranger.Do("GET "+object("files", "x"), nil).Want(404)
	Equal(t, stranger.Do("GET /v1/buckets/files/objects", nil).Raw("items"), "[]")
	Equal(t, stranger.Do("DELETE "+object("files", "x"), nil).Raw("deleted"), "0")
	s.As("acme", "reader", "objects_read").Do("PUT "+object("files", "x"), "x").Refused(403, "forbidden", "objects_write")
	s.Do("PUT "+object("files", "a\x00"), "x").Refused(400, "invalid_request", "key")
}

func TestADownloadIsNeverAPage(t *testing.T) {
	t.Parallel()
	s := New(t)
	for _, kind := range []string{"text/html", "image/svg+xml", "application/xhtml+xml"} {
		s.Do("PUT "+object("files", "site/page.html"), "<h1>Hello</h1>", "Content-Type", kind).Want(200)
		for _, headers := range [][]string{nil, {"Range", "bytes=0-3"}} {
			h := s.Do("GET "+object("files", "site/page.html"), nil, headers...).Header
			Equal(t, []string{h.Get("Content-Disposition"), h.Get("Content-Security-Policy"), h.Get("X-Content-Type-Options")},
				[]string{"attachment; filename=page.html", "sandbox; default-src 'none'", "nosniff"})
		}
	}
}

func TestAServerWithoutAStoreSaysSo(t *testing.T) {
	t.Parallel()
	New(t, func(s *server.Settings) { s.ObjectsURL = "" }).Do("PUT "+object("files", "x"), "x").Refused(501, "no_object_store", "--objects-url")
}
