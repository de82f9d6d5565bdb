package testcluster

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// Entry is one file of a [Zip].
type Entry struct {
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// Zip writes a file named job.zip, and returns its path.
func Zip(t testing.TB, entries ...Entry) string {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "job.zip"))
	Must(t, err)
	defer f.Close()
	archive := zip.NewWriter(f)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.Name}
		header.SetMode(e.Mode)
		w, err := archive.CreateHeader(header)
		Must(t, err)
		_, err = w.Write(e.Content)
		Must(t, err)
	}
	Must(t, archive.Close())
	return f.Name()
}

// Read returns a file's content.
func Read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return data
}
