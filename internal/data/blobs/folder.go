package blobs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// folder is a backend that keeps each blob in a file under this path.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) ping(context.Context) error {
	_, err := os.Stat(string(f))
	return err
}

func (folder) writeBuffer() int64 { return 256 << 10 }

// write syncs the file and its folder, because the row that is committed next must not outlast the bytes.
func (f folder) write(_ context.Context, name string, content io.Reader) error {
	path := f.path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom makes the copy use this larger buffer.
	if _, err = io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, f.writeBuffer())); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func (f folder) open(_ context.Context, name string, offset int64) (io.ReadCloser, int64, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, 0, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, size - offset, nil
}

// remove also deletes the temporary file of a process that was killed as it wrote.
// It goes by prefix, as release 0.1.0 put a timestamp in that file's name.
func (f folder) remove(_ context.Context, name string) error {
	parent, prefix := filepath.Split(f.path(name))
	entries, err := os.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			if err := os.Remove(parent + entry.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return err
}
