package artifacts

import (
	"archive/zip"
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func newEmptyStore(t testing.TB) *Store {
	binary := filepath.Join(t.TempDir(), "mantid")
	testcluster.Must(t, os.WriteFile(binary, []byte("the binary"), 0o600))
	s, err := Open(Config{Dir: t.TempDir(), Binary: binary, StaticOnly: true})
	testcluster.Must(t, err)
	return s
}

func buildZip(t testing.TB, name string, content []byte) []byte {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	w, err := archive.Create(name)
	testcluster.Must(t, err)
	_, err = w.Write(content)
	testcluster.Must(t, errors.Join(err, archive.Close()))
	return b.Bytes()
}

// repeatZipEntry returns a zip of one entry, with that listed n times.
func repeatZipEntry(one []byte, n int) []byte {
	const endBytes = 22
	end := slices.Clone(one[len(one)-endBytes:])
	start := binary.LittleEndian.Uint32(end[16:])
	list := bytes.Repeat(one[start:len(one)-endBytes], n)
	binary.LittleEndian.PutUint16(end[8:], uint16(n))
	binary.LittleEndian.PutUint16(end[10:], uint16(n))
	binary.LittleEndian.PutUint32(end[12:], uint32(len(list)))
	return slices.Concat(one[:start], list, end)
}

// buildELF returns a file of sections that all have the first of names.
func buildELF(sections int, flags elf.SectionFlag, names []byte) []byte {
	const headerBytes = 64
	header := elf.Header64{Version: 1, Shoff: uint64(headerBytes + len(names)), Shentsize: 64, Shnum: uint16(sections),
		Shstrndx: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	table := make([]elf.Section64, sections)
	table[1] = elf.Section64{Type: uint32(elf.SHT_STRTAB), Flags: uint64(flags), Off: headerBytes,
		Size: uint64(len(names))}
	file, _ := binary.Append(nil, binary.LittleEndian, header)
	file, _ = binary.Append(append(file, names...), binary.LittleEndian, table)
	return file
}

func TestAdmit_BoundsMemoryForTables(t *testing.T) {
	const inflated = 8 << 20
	chdr, _ := binary.Append(nil, binary.LittleEndian, elf.Chdr64{Type: uint32(elf.COMPRESS_ZLIB), Size: inflated + 1})
	packed := bytes.NewBuffer(chdr)
	packer := zlib.NewWriter(packed)
	_, err := packer.Write(append(bytes.Repeat([]byte("a"), inflated), 0))
	testcluster.Must(t, errors.Join(err, packer.Close()))
	s := newEmptyStore(t)
	for _, c := range []struct {
		name, expected string
		maxMiB         int
		content        []byte
	}{
		{"a million entries", "list of entries is over the limit", 128, repeatZipEntry(buildZip(t, "a", nil), 1_000_000)},
		{"entries that share their bytes", "overlap", 1,
			repeatZipEntry(buildZipWithWrongSize(t, 1000, make([]byte, 1000)), 2)},
		{"a long path", "over the limit of 1024 bytes", 1, buildZip(t, strings.Repeat("a/", 30_000)+"a", nil)},
		{"sections with long names", "tables are too large", 1,
			buildELF(2000, 0, append(bytes.Repeat([]byte("a"), 100_000), 0))},
		{"compressed names", "tables are too large", 1, buildELF(10, elf.SHF_COMPRESSED, packed.Bytes())},
		{"those in a zip", "tables are too large", 2, buildZip(t, "job", buildELF(10, elf.SHF_COMPRESSED, packed.Bytes()))},
	} {
		testmem.AtMost(t, c.maxMiB<<20, c.name, func() {
			if _, err := s.Admit(bytes.NewReader(c.content)); api.StatusOf(err) != http.StatusBadRequest ||
				!strings.Contains(err.Error(), c.expected) {
				t.Errorf("%s gave %.300v", c.name, err)
			}
		})
	}
}

func TestAdmit_StopsAtSizeLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes an artifact of the largest size")
	}
	s := newEmptyStore(t)
	testmem.AtMost(t, 1<<20, "an endless artifact", func() {
		_, err := s.Admit(testmem.Endless(0))
		if files, _ := os.ReadDir(s.cfg.Dir); !errors.Is(err, api.ErrArtifactTooLarge) || len(files) != 1 {
			t.Errorf("it gave %v, and left %v", err, files)
		}
	})
}

func TestStore_NeverReturnsCorruptArtifact(t *testing.T) {
	s, sum := newEmptyStore(t), computeSHA256("a program")
	for name, use := range map[string]func() error{
		"File":    func() error { _, err := s.OpenFile(sum); return err },
		"Check":   func() error { _, err := s.Check(sum); return err },
		"Install": func() error { _, _, err := s.Install(api.ArtifactRef{SHA256: sum}); return err },
	} {
		testcluster.Must(t, s.Add(sum, strings.NewReader("a program")))
		testcluster.FlipBit(t, s.path(sum))
		if _, err := OpenIn(s.cfg.Dir, sum); !errors.Is(err, ErrCorrupt) || !s.Has(sum) {
			t.Errorf("OpenIn gave %v, or removed it", err)
		}
		if err := use(); !errors.Is(err, ErrCorrupt) || !errors.Is(err, fs.ErrNotExist) || s.Has(sum) {
			t.Errorf("%s gave %v, or kept it", name, err)
		}
	}
	testcluster.FlipBit(t, s.path(s.Builtin()))
	f, err := s.OpenFile(s.Builtin())
	testcluster.Must(t, err)
	defer f.Close()
	if content, err := io.ReadAll(f); string(content) != "the binary" {
		t.Errorf("the store's own binary came back as %q, %v", content, err)
	}
}

// An artifact is refused with a 400, or has a program whose path is harmless.
func FuzzInspect(f *testing.F) {
	program := buildELF(3, 0, []byte(".go.buildinfo\x00"))
	for _, seed := range [][]byte{program, buildZip(f, "bin/job", program), buildZip(f, "A.class", nil),
		repeatZipEntry(buildZip(f, "a/", nil), 2)} {
		f.Add(seed)
	}
	s := newEmptyStore(f)
	file, err := os.Create(filepath.Join(f.TempDir(), "artifact"))
	testcluster.Must(f, err)
	defer file.Close()
	f.Fuzz(func(t *testing.T, content []byte) {
		_, err := file.WriteAt(content, 0)
		testcluster.Must(t, errors.Join(err, file.Truncate(int64(len(content)))))
		testmem.AtMost(t, 64<<20, fmt.Sprint(len(content), " bytes"), func() {
			pin, err := s.buildRef("sum", file)
			if err != nil && api.StatusOf(err) != http.StatusBadRequest || err == nil && pin.Executable != "" &&
				(!filepath.IsLocal(pin.Executable) || !plainPath.MatchString(pin.Executable)) {
				t.Errorf("got %+v, %v", pin, err)
			}
		})
	})
}

// buildZipWithWrongSize returns a zip whose one entry claims a size that it does not have.
func buildZipWithWrongSize(t *testing.T, claimed uint64, content []byte) []byte {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	w, err := archive.CreateRaw(&zip.FileHeader{Name: "data", UncompressedSize64: claimed,
		CompressedSize64: uint64(len(content))})
	testcluster.Must(t, err)
	_, err = w.Write(content)
	testcluster.Must(t, err)
	testcluster.Must(t, archive.Close())
	return b.Bytes()
}
