package artifacts

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/mantid-io/mantid/api"
)

const (
	// maxEntries is the most that Nomad unpacks by default.
	maxEntries   = 4096
	maxPathBytes = 1024
)

var (
	errJVM = errors.New("the artifact is for the JVM")
	// plainPath cannot spell a Nomad interpolation.
	plainPath = regexp.MustCompile(`^[A-Za-z0-9_.+/-]+$`)
	// programMagics start ELF, Mach-O and Windows programs.
	programMagics = []string{"\x7fELF", "\xcf\xfa\xed\xfe", "MZ\x90\x00"}
)

// inspect checks an artifact, and returns the path of its program if it is a zip.
func (s *Store) inspect(f *os.File) (executable string, err error) {
	magic := make([]byte, 2)
	if n, _ := f.ReadAt(magic, 0); string(magic[:n]) != "PK" {
		return "", checkProgram(f, "the artifact", s.cfg.StaticOnly)
	}
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	content := &limitedReaderAt{f, maxDirectoryBytes}
	archive, err := zip.NewReader(content, info.Size())
	if content.remainingBytes < 0 {
		return "", newBadRequest("the zip's list of entries is over the limit of %d MiB; keep it to %d entries",
			maxDirectoryBytes>>20, maxEntries)
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // checkEntries names the path
		return "", newBadRequest("the zip is damaged (%v); make it again", err)
	}
	content.remainingBytes = math.MaxInt64
	// A jar is never unpacked, and may have any number of entries.
	jvm := slices.ContainsFunc(archive.File, func(e *zip.File) bool {
		return path.Ext(e.Name) == ".class" || path.Ext(e.Name) == ".jar" || e.Name == "META-INF/MANIFEST.MF"
	})
	var program *zip.File
	if err = checkEntries(archive.File, uint64(info.Size())); err == nil {
		program, err = findProgram(archive.File)
	}
	if jvm && api.StatusOf(err) != 0 {
		return "", errJVM
	} else if err != nil {
		return "", err
	}
	if len(program.Name) > 200 || !plainPath.MatchString(program.Name) {
		return "", newBadRequest("the zip's program is named %.200q; rename it with only ASCII letters, digits and -_.+",
			program.Name)
	}
	return path.Clean(program.Name), s.withTempFile(func(tmp *os.File) error {
		if err := decompressEntry(tmp, program); err != nil {
			return err
		}
		return checkProgram(tmp, "the zip's program "+program.Name, s.cfg.StaticOnly)
	})
}

// checkEntries uses the sizes that the zip declares, which archive/zip enforces for each entry.
func checkEntries(entries []*zip.File, zipBytes uint64) error {
	if len(entries) > maxEntries {
		return newBadRequest("the zip has %d entries; the limit is %d", len(entries), maxEntries)
	}
	var total, packed uint64
	files := map[string]bool{}
	for _, e := range entries {
		total += min(e.UncompressedSize64, api.MaxArtifactBytes+1)
		packed += min(e.CompressedSize64, zipBytes+1)
		name := path.Clean(e.Name)
		switch {
		case len(e.Name) > maxPathBytes:
			return newBadRequest("the zip's entry %.200q has a path over the limit of %d bytes; shorten it", e.Name,
				maxPathBytes)
		case packed > zipBytes:
			return newBadRequest("the zip's entries overlap; make it again")
		case !filepath.IsLocal(e.Name) || strings.Contains(e.Name, `\`) || slices.Contains(strings.Split(e.Name, "/"), ".."):
			return newBadRequest("the zip's entry %.200q could escape its folder; use relative paths, with no .. and no "+
				"backslash", e.Name)
		case !e.Mode().IsRegular() && !e.Mode().IsDir():
			return newBadRequest("the zip's entry %.200q is a link or a device; put the file itself in", e.Name)
		case total > api.MaxArtifactBytes:
			return newBadRequest("the zip inflates past the limit of %d MiB; let the job fetch large data itself",
				api.MaxArtifactBytes>>20)
		case files[name] || !fs.ValidPath(name) || name == "." && !e.Mode().IsDir():
			return newBadRequest("the zip's entry %.200q is repeated or badly named; make the zip again", e.Name)
		}
		files[name] = e.Mode().IsRegular()
	}
	for _, e := range entries {
		for dir := path.Dir(path.Clean(e.Name)); dir != "."; dir = path.Dir(dir) {
			if files[dir] {
				return newBadRequest("the zip has %.200q as both a file and a folder; make it again", dir)
			}
		}
	}
	return nil
}

// findProgram returns the only program or, of several, the only one marked
// executable. It reads every entry, so that a corrupt one is found now.
func findProgram(entries []*zip.File) (*zip.File, error) {
	var programs, executables []*zip.File
	var names []string
	for _, e := range entries {
		var start magicWriter
		if err := decompressEntry(&start, e); err != nil {
			return nil, err
		}
		if slices.Contains(programMagics, start.String()) {
			programs, names = append(programs, e), append(names, e.Name)
			if e.Mode()&0o111 != 0 {
				executables = append(executables, e)
			}
		}
	}
	switch {
	case len(programs) == 0:
		return nil, newBadRequest("the zip holds no program; put the job's Go binary in it")
	case len(programs) == 1:
		return programs[0], nil
	case len(executables) == 1:
		return executables[0], nil
	}
	return nil, newBadRequest("the zip holds several programs (%.300s); keep one, or mark only the job's as executable",
		fmt.Sprintf("%q", names))
}

// magicWriter keeps the first four bytes written to it.
type magicWriter struct{ prefix bytes.Buffer }

func (h *magicWriter) Write(p []byte) (int, error) {
	h.prefix.Write(p[:min(len(p), 4-h.prefix.Len())])
	return len(p), nil
}

func (h *magicWriter) String() string { return h.prefix.String() }

func decompressEntry(w io.Writer, e *zip.File) error {
	r, err := e.Open()
	if err == nil {
		defer r.Close()
		_, err = io.Copy(w, r)
	}
	if _, isDiskError := errors.AsType[syscall.Errno](err); err != nil && !isDiskError {
		return newBadRequest("the zip's entry %.200q cannot be read (%v); make the zip again", e.Name, err)
	}
	return err
}
