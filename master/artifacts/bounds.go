package artifacts

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The standard library's readers of zips and programs trust a file's tables, and
// take many times their size in memory. So the tables are bounded first.
const (
	// maxDirectoryBytes holds the list of a jar with 100,000 classes.
	maxDirectoryBytes = 16 << 20
	// maxHeaderBytes is what may be read of a program to learn how it was built.
	maxHeaderBytes = 4 << 20
	// A Go program has some 25 sections, and each may cost a copy of all their names.
	maxSections, maxSectionNameBytes = 256, 16 << 10
)

var errTablesTooLarge = errors.New("its tables are too large")

// limitedReaderAt fails a read that would exceed remainingBytes.
type limitedReaderAt struct {
	io.ReaderAt
	remainingBytes int64
}

func (m *limitedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	m.remainingBytes -= int64(len(p))
	if m.remainingBytes < 0 {
		return 0, errTablesTooLarge
	}
	return m.ReaderAt.ReadAt(p, offset)
}

// checkELF refuses what is no 64-bit ELF file, or has tables that no linker would write.
func checkELF(f io.ReaderAt) error {
	var header elf.Header64
	var order binary.ByteOrder = binary.LittleEndian
	read := func(offset uint64, to any) error {
		return binary.Read(io.NewSectionReader(f, int64(min(offset, 1<<62)), 1<<10), order, to)
	}
	if err := read(0, &header); err != nil || !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) ||
		elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return errors.New("it is no 64-bit Linux executable")
	}
	if elf.Data(header.Ident[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
		_ = read(0, &header) // it has just been read
	}
	if header.Shoff == 0 && header.Shnum == 0 {
		return nil
	}
	var names elf.Section64
	if err := read(header.Shoff+uint64(header.Shstrndx)*uint64(header.Shentsize), &names); err != nil {
		return fmt.Errorf("its list of sections cannot be read: %w", err)
	}
	// A count of 0 means that the real one is elsewhere, and larger.
	if header.Shnum == 0 || header.Shnum > maxSections || names.Size > maxSectionNameBytes ||
		elf.SectionFlag(names.Flags)&elf.SHF_COMPRESSED != 0 {
		return errTablesTooLarge
	}
	return nil
}
