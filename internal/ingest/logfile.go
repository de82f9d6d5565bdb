package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/mql"
)

var errTruncated = errors.New("the file was truncated")

// logFile is one of a log's numbered files.
type logFile struct {
	*os.File
	index  int
	offset int64
	// recent ends with the bytes before offset. Each read checks that the file still has them, which also detects a
	// truncation after which the file has grown back.
	recent, scratch []byte
	// observedSize is the file's size at the last read.
	observedSize int64
}

// listLogIndexes returns, in order, each N for which there is a file logPath.N.
func listLogIndexes(logPath string) (indexes []int, err error) {
	entries, err := os.ReadDir(filepath.Dir(logPath))
	for _, entry := range entries {
		suffix, isOurs := strings.CutPrefix(entry.Name(), filepath.Base(logPath)+".")
		if index, err := strconv.Atoi(suffix); isOurs && err == nil && index >= 0 && strconv.Itoa(index) == suffix {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	return indexes, err
}

func formatLogPath(logPath string, index int) string { return fmt.Sprintf("%s.%d", logPath, index) }

func openLogFile(logPath string, index int) (*logFile, error) {
	file, err := os.Open(formatLogPath(logPath, index))
	if err != nil {
		return nil, err
	}
	return &logFile{File: file, index: index}, nil
}

// readNext returns up to maxBytes of new text, valid until the next call, and nothing at the end of the file.
func (f *logFile) readNext(maxBytes int) ([]byte, error) {
	expected := f.recent[max(len(f.recent)-fingerprintBytes, 0):]
	f.scratch = slices.Grow(f.scratch[:0], len(expected)+maxBytes)[:len(expected)+maxBytes]
	n, err := f.ReadAt(f.scratch, f.offset-int64(len(expected)))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.HasPrefix(f.scratch[:n], expected) {
		return nil, errTruncated
	}
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	f.recent, f.scratch = f.scratch[:n], f.recent
	f.offset += int64(n - len(expected))
	f.observedSize = info.Size()
	return f.recent[len(expected):], nil
}

// getPosition returns the position that is some bytes before the end of the last read.
func (f *logFile) getPosition(bytesBack int) position {
	return position{f.index, f.offset - int64(bytesBack), computeFingerprint(f.recent[:len(f.recent)-bytesBack])}
}

func (f *logFile) rewind() { f.offset, f.recent, f.observedSize = 0, f.recent[:0], 0 }

// seekTo returns errTruncated if the file is shorter than offset.
func (f *logFile) seekTo(offset int64) error {
	f.offset, f.recent = offset, make([]byte, min(offset, fingerprintBytes))
	_, err := f.ReadAt(f.recent, offset-int64(len(f.recent)))
	if errors.Is(err, io.EOF) {
		return errTruncated
	}
	return err
}

// seekToLastLine moves past every complete line.
func (f *logFile) seekToLastLine() error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	tail := make([]byte, min(info.Size(), mql.MaxEventBytes))
	start := info.Size() - int64(len(tail))
	if _, err := f.ReadAt(tail, start); err != nil {
		return err
	}
	return f.seekTo(start + int64(bytes.LastIndexByte(tail, '\n')+1))
}

// isReplaced reports whether another file now has this one's name.
func (f *logFile) isReplaced() bool {
	opened, openedErr := f.Stat()
	named, namedErr := os.Stat(f.Name())
	return openedErr == nil && namedErr == nil && !os.SameFile(opened, named)
}
