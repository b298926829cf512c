package bench

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

var transferBytes = flag.Int64("transfer-bytes", 1<<30, "the size of the file that BenchmarkTransfer moves")

// BenchmarkTransfer moves one large file through each SDK. A client prints the digest
// of each copy that it has made, and then its own status.
func BenchmarkTransfer(b *testing.B) {
	const folder = "bench/testdata/transfer"
	path := filepath.Join(b.TempDir(), "large.bin")
	file, err := os.Create(path)
	Check(b, err)
	defer file.Close()
	digest, start := sha256.New(), time.Now()
	_, err = io.CopyN(io.MultiWriter(file, digest), rand.NewChaCha8([32]byte{}), *transferBytes)
	Check(b, err)
	Check(b, file.Sync())
	local := time.Since(start)

	clients := []struct {
		name    string
		copies  int
		command func(env []string) *exec.Cmd
	}{
		{"python", 4, func(env []string) *exec.Cmd { return Python(b, env, Root(folder, "client.py"), "sync", path) }},
		{"python-async", 4, func(env []string) *exec.Cmd { return Python(b, env, Root(folder, "client.py"), "async", path) }},
		{"typescript", 4, func(env []string) *exec.Cmd {
			return Node(b, env, filepath.Join(NodeProject(b, folder), folder, "client.mjs"), path)
		}},
		{"go", 1, func(env []string) *exec.Cmd {
			binary, err := Build(folder)
			Check(b, err)
			return Command(env, binary, path)
		}},
	}
	for _, store := range []string{"folder", "s3"} {
		for _, client := range clients {
			b.Run(store+"/"+client.name, func(b *testing.B) {
				s := New(b, WithTemporal(b), func(s *server.Settings) {
					if store == "s3" {
						s.ObjectsURL = OwnS3(b).URL()
					}
				})
				s.Collection("files", nil)
				s.Do("PUT /v1/handlers/save", nil).Want(200)
				s.Start("save", nil)
				address := FreeAddress(b)
				frontend, _ := s.ServeProcess(address, "--replace-handlers")
				worker := s.WorkerProcess()
				cmd := client.command([]string{"TENURE_URL=http://" + address, "TENURE_API_KEY=" + s.Key})
				start := time.Now()
				result := Run(b, cmd)
				if copies := regexp.MustCompile(fmt.Sprintf("%x", digest.Sum(nil))).FindAllString(result.Stdout, -1); result.Code != 0 || len(copies) != client.copies {
					b.Fatalf("%d copies of %d are right:\n%s%s", len(copies), client.copies, result.Stdout, result.Stderr)
				}
				figures := map[string]float64{"client-MB": statusMB(b, result.Stdout, "VmHWM"), "frontend-MB": residentMB(b, frontend, "VmHWM"), "worker-MB": residentMB(b, worker, "VmHWM")}
				for name, peak := range figures {
					if peak >= 200 {
						b.Errorf("%s is %.0f, and should be under 200", name, peak)
					}
				}
				figures["s/transfer"], figures["s/local-write"] = time.Since(start).Seconds()/float64(client.copies), local.Seconds()
				report(b, figures)
			})
		}
	}
}
