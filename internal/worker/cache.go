package worker

import (
	"encoding/json"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/mantid-io/mantid/internal/workerapi"
)

// cacheFile has a checksum, since corruption can leave valid JSON.
type cacheFile struct {
	CRC        uint32          `json:"crc"`
	Assignment json.RawMessage `json:"assignment"`
}

func (e Env) cachePath() string { return filepath.Join(e.StateDir, "assignment.json") }

// loadAssignment returns the assignment that an earlier process of this allocation stored. It ignores a file that is
// corrupt or belongs to another job or stage.
func (e Env) loadAssignment() (assignment workerapi.Assignment, ok bool) {
	if e.StateDir == "" {
		return assignment, false
	}
	data, err := os.ReadFile(e.cachePath())
	assignment, ok = decodeCache(data)
	if err != nil || !ok || assignment.JobID != e.JobID || assignment.Stage != e.Stage {
		return workerapi.Assignment{}, false
	}
	return assignment, true
}

func decodeCache(data []byte) (assignment workerapi.Assignment, ok bool) {
	var file cacheFile
	if json.Unmarshal(data, &file) != nil || crc32.ChecksumIEEE(file.Assignment) != file.CRC {
		return assignment, false
	}
	err := json.Unmarshal(file.Assignment, &assignment)
	return assignment, err == nil
}

func newCacheFile(assignment workerapi.Assignment) cacheFile {
	data, _ := json.Marshal(assignment) // it holds only strings and integers
	return cacheFile{crc32.ChecksumIEEE(data), data}
}

func (e Env) storeAssignment(assignment workerapi.Assignment) error {
	return e.writeStateFile(e.cachePath(), newCacheFile(assignment))
}

// writeStateFile replaces a file in StateDir atomically, so a crash or a full disk leaves the old one.
func (e Env) writeStateFile(path string, value any) error {
	if e.StateDir == "" {
		return nil
	}
	return writeJSONAtomically(path, value)
}

func writeJSONAtomically(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	temporaryPath := path + ".partial"
	if err := os.WriteFile(temporaryPath, data, 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(temporaryPath))
	}
	return os.Rename(temporaryPath, path)
}
