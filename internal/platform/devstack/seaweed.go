package devstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// S3 is a running SeaweedFS, for tests.
type S3 struct {
	Process
	ports []int // The last is that of the S3 API.
}

// URL is the address of a bucket "tenure", as --objects-url takes it.
func (s *S3) URL() string {
	return "s3://tenure?region=us-east-1&use_path_style=true&endpoint=http://" + s.address()
}

func (s *S3) address() string { return loopback(s.ports[len(s.ports)-1]) }

// Kill also removes the sockets that SeaweedFS names after its ports, outside its folder.
func (s *S3) Kill() {
	s.Process.Kill()
	for _, port := range s.ports {
		sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", port))
		for _, socket := range sockets {
			os.Remove(socket)
		}
	}
}

// StartS3 starts a SeaweedFS that keeps its files in the folder.
func StartS3(ctx context.Context, o Options, accessKey, secretKey string) (*S3, error) {
	program, err := exec.LookPath("weed")
	if cache := cached("seaweedfs"); err != nil {
		program, err = cache.path("bin", "weed"), errors.New("there is no weed program: install SeaweedFS, or micromamba")
		if installer := cache.conda(ctx, "seaweedfs"); installer != nil {
			err = cache.install(ctx, o.Notices, "SeaweedFS from conda-forge", installer)
		}
	}
	if err != nil {
		return nil, err
	}
	s := &S3{Process: Process{name: "seaweedfs", dir: o.Dir}}
	args := []string{
		"server", "-dir", o.Dir, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB", "1024", "-volume.max", "32", "-volume.preStopSeconds", "0", "-s3", "-s3.port.iceberg", "0",
	}
	for _, flag := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc s3.port") {
		port, err := FreePort(0)
		if err != nil {
			return nil, err
		}
		s.ports, args = append(s.ports, port), append(args, fmt.Sprintf("-%s=%d", flag, port))
	}
	s.command = func() (*exec.Cmd, error) {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = o.Dir, append(os.Environ(), "AWS_ACCESS_KEY_ID="+accessKey, "AWS_SECRET_ACCESS_KEY="+secretKey, "AWS_EC2_METADATA_DISABLED=true")
		return cmd, nil
	}
	s.ready = func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.address()+"/healthz", nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	return s, s.Start(ctx)
}
