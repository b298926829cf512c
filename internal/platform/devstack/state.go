package devstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
)

// state is what a folder remembers of a program between starts.
type state struct {
	Version  string `json:"version"`
	Port     int    `json:"port"`
	UIPort   int    `json:"ui_port,omitempty"`
	Password string `json:"password,omitempty"`
}

func loadState(path string) (s state, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err != nil {
		return s, fmt.Errorf("reading %s: %w", path, err)
	}
	return s, nil
}

func (s state) save(path string) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return WriteFile(path, text)
}

// WriteFile replaces a file atomically. Only its owner may read it.
func WriteFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// FreePort returns a loopback port on which nothing listens, preferring last.
// It stays below the ephemeral range that outgoing connections use, so that a restart finds it free.
func FreePort(last int) (port int, err error) {
	port = last
	for range 100 {
		if port != 0 {
			var l net.Listener
			if l, err = net.Listen("tcp", loopback(port)); err == nil {
				return port, l.Close()
			}
		}
		port = 10_000 + rand.IntN(22_000)
	}
	return 0, fmt.Errorf("finding a free port: %w", err)
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
