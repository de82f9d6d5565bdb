package ingest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
)

// fingerprintBytes is how much of the text before a position identifies it.
const fingerprintBytes = 1024

// position is a byte offset in one of a log's numbered files.
type position struct {
	FileIndex int   `json:"fileIndex"`
	Offset    int64 `json:"offset"`
	// Fingerprint is the CRC-32 of up to fingerprintBytes before Offset. It differs once the file has been rewritten.
	Fingerprint uint32 `json:"fingerprint"`
}

func computeFingerprint(textBefore []byte) uint32 {
	return crc32.ChecksumIEEE(textBefore[max(len(textBefore)-fingerprintBytes, 0):])
}

// checkpoint is where the next process resumes. It is saved before the lines up to it are published, so that a crash
// cannot send a line twice.
type checkpoint struct {
	position
	// IsFlushed is set once the publisher has delivered, or reported as lost, every line before the position.
	IsFlushed bool `json:"flushed"`
}

// DefaultCheckpointPath returns a file in a Nomad task's own directory, which outlasts its restarts, or else one
// beside the log. Each application and stream that a log is published as has its own.
func DefaultCheckpointPath(logPath, app, stream string) string {
	directory := os.Getenv("NOMAD_TASK_DIR")
	if directory == "" {
		directory = filepath.Dir(logPath)
	}
	key := crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %q", app, stream))
	return filepath.Join(directory, fmt.Sprintf(".mantid-%s-%08x.checkpoint", filepath.Base(logPath), key))
}

// checkpointFile holds one record of a fixed size, which a single write replaces.
type checkpointFile struct{ *os.File }

const checkpointBytes = 128

// openCheckpoint creates the file if need be. saved is nil if it has no record.
func openCheckpoint(path string) (_ *checkpointFile, saved *checkpoint, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	record, err := io.ReadAll(io.LimitReader(file, checkpointBytes+1))
	if err == nil && len(record) > 0 {
		err = json.Unmarshal(record, &saved)
		if err != nil || len(record) != checkpointBytes || saved == nil || saved.FileIndex < 0 || saved.Offset < 0 {
			err = fmt.Errorf("%s is not a valid checkpoint", path)
		}
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return &checkpointFile{file}, saved, nil
}

func (f *checkpointFile) save(c checkpoint) error {
	text, _ := json.Marshal(c) // it holds only numbers and a boolean
	record := bytes.Repeat([]byte(" "), checkpointBytes)
	copy(record, text)
	_, err := f.WriteAt(record, 0)
	return err
}
