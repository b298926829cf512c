package devstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/token"
)

// Options say where and how a program runs.
type Options struct {
	// Dir holds the program's state. It must exist, and its path be absolute.
	Dir string
	// Notices is told when a program has to be installed.
	Notices io.Writer
	// Scratch gives up safety from a power cut, SCRAM and Temporal's UI, for speed.
	// A killed process still loses nothing.
	Scratch bool
	// Pgvector requires a Postgres that has that extension.
	Pgvector bool
}

// Postgres is a running Postgres.
type Postgres struct {
	Process
	state state
}

// URL connects to a database as the superuser. The one that always exists is "postgres".
func (p *Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://tenure:%s@%s/%s?sslmode=disable", p.state.Password, loopback(p.state.Port), database)
}

// StartPostgres starts the folder's Postgres, making it first if there is none.
func StartPostgres(ctx context.Context, o Options) (*Postgres, error) {
	p := &Postgres{Process: Process{name: "postgres", dir: o.Dir}}
	var err error
	if p.state, err = loadState(p.file(".json")); err != nil {
		return nil, err
	}
	bin, err := p.find(ctx, o)
	if err != nil {
		return nil, err
	}
	who, err := identityFor(ctx, bin)
	if err != nil {
		return nil, err
	}
	if err := p.prepare(ctx, bin, who, o.Scratch); err != nil {
		return nil, err
	}
	p.command = func() (*exec.Cmd, error) {
		// No server is running, as Start holds the lock. Postgres would refuse to start if the id in this file had been reused.
		err := os.RemoveAll(filepath.Join(p.file(""), "postmaster.pid"))
		cmd := exec.Command(filepath.Join(bin, "postgres"), "-D", p.file(""), "-h", "127.0.0.1", "-p", strconv.Itoa(p.state.Port),
			"-c", "unix_socket_directories=", "-c", "max_connections=300")
		if o.Scratch {
			cmd.Args = append(cmd.Args, "-c", "fsync=off", "-c", "full_page_writes=off", "-c", "wal_init_zero=off")
		}
		return who.apply(cmd), err
	}
	p.ready = func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, p.URL("postgres"))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
	return p, p.Start(ctx)
}

func (p *Postgres) prepare(ctx context.Context, bin string, who identity, scratch bool) error {
	lock, err := p.claim(ctx) // An orphan may hold the port.
	if err != nil {
		return err
	}
	defer lock.Close()
	if p.state.Port, err = FreePort(p.state.Port); err != nil {
		return err
	}
	if p.state.Password == "" {
		p.state.Password = token.New("pw")
	}
	if err := p.state.save(p.file(".json")); err != nil {
		return err
	}
	if _, err := os.Stat(p.file("")); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, who.own(p.file("")))
	}
	// Initialise under another name, so that an interrupted initdb leaves no half-made data folder.
	fresh, password := p.file(".new"), p.file(".password")
	defer os.Remove(password)
	if err := errors.Join(os.RemoveAll(fresh), os.Mkdir(fresh, 0o700), who.own(fresh), WriteFile(password, []byte(p.state.Password))); err != nil {
		return err
	}
	auth := "scram-sha-256"
	if scratch {
		auth = "md5" // SCRAM is slow on purpose, and tests connect thousands of times. The password is random, so it cannot be guessed from its hash.
	}
	initdb := exec.CommandContext(ctx, filepath.Join(bin, "initdb"), "--pgdata", fresh, "--username", "tenure", "--pwfile", password,
		"--auth", auth, "--encoding", "UTF8", "--locale", "C", "--no-sync")
	if output, err := who.apply(initdb).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return os.Rename(fresh, p.file(""))
}

const oldestPostgres = 15

// find returns the folder of Postgres's programs. A data folder opens only with the major version that made it.
func (p *Postgres) find(ctx context.Context, o Options) (string, error) {
	need := p.state.Version
	for _, bin := range postgresFolders() {
		if major := postgresMajor(ctx, bin); major >= oldestPostgres && (need == "" || need == strconv.Itoa(major)) && (!o.Pgvector || hasPgvector(ctx, bin)) {
			p.state.Version = strconv.Itoa(major)
			return bin, nil
		}
	}
	if need == "" {
		p.state.Version = "17"
	}
	cache := cached("postgres-" + p.state.Version)
	if installer := cache.conda(ctx, "postgresql="+p.state.Version, "pgvector"); installer != nil {
		return cache.path("bin"), cache.install(ctx, o.Notices, "Postgres "+p.state.Version+" from conda-forge", installer)
	}
	hint := "sudo apt-get install postgresql"
	if runtime.GOOS == "darwin" {
		hint = "brew install postgresql@" + p.state.Version
	}
	if o.Pgvector {
		return "", errors.New("there is no Postgres with pgvector: install that extension, or micromamba")
	}
	if need != "" {
		return "", fmt.Errorf("%s was made by Postgres %s, which is not installed: install that version, or use another --dir", p.dir, need)
	}
	return "", fmt.Errorf("there is no Postgres %d or later: install it with %q, or set TENURE_DATABASE_URL", oldestPostgres, hint)
}

func postgresFolders() []string {
	var folders []string
	if path, err := exec.LookPath("postgres"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			folders = append(folders, filepath.Dir(path))
		}
	}
	for _, pattern := range []string{"/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin"} {
		found, _ := filepath.Glob(pattern)
		slices.Reverse(found)
		folders = append(folders, found...)
	}
	markers, _ := filepath.Glob(cached("postgres-*").path(".complete"))
	for _, marker := range markers {
		folders = append(folders, filepath.Join(filepath.Dir(marker), "bin"))
	}
	return folders
}

func hasPgvector(ctx context.Context, bin string) bool {
	share, _ := exec.CommandContext(ctx, filepath.Join(bin, "pg_config"), "--sharedir").Output()
	_, err := os.Stat(filepath.Join(strings.TrimSpace(string(share)), "extension", "vector.control"))
	return err == nil
}

var firstNumber = regexp.MustCompile(`\d+`)

func postgresMajor(ctx context.Context, bin string) int {
	output, _ := exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--version").Output()
	major, _ := strconv.Atoi(firstNumber.FindString(string(output)))
	return major
}

// identity is whom Postgres runs as, and who must own its files. Owner -1 leaves them as they are.
type identity struct {
	attr  syscall.SysProcAttr
	owner int
}

func identityFor(ctx context.Context, bin string) (identity, error) {
	if os.Geteuid() != 0 {
		return identity{owner: -1}, nil
	}
	var failures []string
	for _, who := range unprivileged() {
		output, err := who.apply(exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--describe-config")).CombinedOutput()
		if err == nil {
			return who, nil
		}
		failures = append(failures, fmt.Sprintf("%v %.200s", err, output))
	}
	return identity{}, fmt.Errorf("postgres refuses to run as root: run as another user (%s)", strings.Join(failures, "; "))
}

func (who identity) apply(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr, cmd.Dir = &who.attr, "/"
	// On macOS, Postgres will not start in a locale that the system has to look up.
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return cmd
}

func (who identity) own(dir string) error {
	if who.owner < 0 {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, who.owner, who.owner)
	})
}
