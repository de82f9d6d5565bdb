package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/raft"
)

// lastIndexFile holds an index that the log is known to reach, and a CRC of it. With a damaged meta page, bbolt opens
// the previous transaction with no error, and no entry's checksum shows that later ones are missing.
const lastIndexFile = "raft.last-index"

var (
	// errCorrupt wraps every finding that stored data is not what was written.
	errCorrupt = errors.New("its Raft data is damaged")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func computeChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Checksum(data, castagnoli))
}

func computeEntryChecksum(entry *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64(nil, entry.Index)
	header = append(binary.BigEndian.AppendUint64(header, entry.Term), byte(entry.Type))
	sum := crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, entry.Data)
	return binary.BigEndian.AppendUint32(nil, sum)
}

// readEntry reads and checks an entry. Its Extensions hold its checksum, or nothing if format version 1 stored it.
func readEntry(logs raft.LogStore, index uint64, entry *raft.Log) error {
	*entry = raft.Log{}
	err := logs.GetLog(index, entry)
	switch {
	case errors.Is(err, raft.ErrLogNotFound):
		return err
	case err != nil:
		return fmt.Errorf("%w: log entry %d cannot be decoded: %w", errCorrupt, index, err)
	case entry.Index != index || len(entry.Extensions) > 0 && !bytes.Equal(entry.Extensions, computeEntryChecksum(entry)):
		return fmt.Errorf("%w: log entry %d fails its checksum", errCorrupt, index)
	}
	return nil
}

// readLastIndex returns 0 if the file is missing or damaged, since it is only a lower bound.
func readLastIndex(dir string) uint64 {
	data, err := os.ReadFile(filepath.Join(dir, lastIndexFile))
	if err != nil || len(data) != 8+crc32.Size || !bytes.Equal(data[8:], computeChecksum(data[:8])) {
		return 0
	}
	return binary.BigEndian.Uint64(data)
}

// checksummedLog adds a checksum to each entry that it stores, and checks it at each read. Raft never sees one, so
// they stay on this master.
type checksummedLog struct {
	raft.LogStore
	dir           string
	lastIndexFile *os.File
	// corruption receives the first errCorrupt that a read returns.
	corruption chan error

	mu sync.Mutex // orders the writes to lastIndexFile with those to the log
}

func newChecksummedLog(dir string, logs raft.LogStore) (*checksummedLog, error) {
	file, err := os.OpenFile(filepath.Join(dir, lastIndexFile), os.O_CREATE|os.O_WRONLY, 0o600)
	return &checksummedLog{LogStore: logs, dir: dir, lastIndexFile: file, corruption: make(chan error, 1)}, err
}

func (l *checksummedLog) GetLog(index uint64, entry *raft.Log) error {
	err := readEntry(l.LogStore, index, entry)
	entry.Extensions = nil
	if errors.Is(err, errCorrupt) {
		select {
		case l.corruption <- fmt.Errorf("data directory %s: %w; start this master again to repair it", l.dir, err):
		default:
		}
	}
	return err
}

func (l *checksummedLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *checksummedLog) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.LogStore.StoreLogs(addChecksums(entries)); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type == raft.LogConfiguration {
			saveMembers(l.dir, raft.DecodeConfiguration(entry.Data))
		}
	}
	if len(entries) > 0 {
		_ = l.writeLastIndex(entries[len(entries)-1].Index) // the earlier bound still holds, so no sync is needed either
	}
	return nil
}

func (l *checksummedLog) DeleteRange(from, to uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if to >= readLastIndex(l.dir) {
		if err := errors.Join(l.lastIndexFile.Truncate(0), l.lastIndexFile.Sync()); err != nil {
			return err
		}
	}
	return l.LogStore.DeleteRange(from, to)
}

func (l *checksummedLog) writeLastIndex(index uint64) error {
	data := binary.BigEndian.AppendUint64(nil, index)
	_, err := l.lastIndexFile.WriteAt(append(data, computeChecksum(data)...), 0)
	return err
}

// addChecksums returns copies, since Raft goes on using the entries.
func addChecksums(entries []*raft.Log) []*raft.Log {
	copies := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		copies[i] = new(*entry)
		copies[i].Extensions = computeEntryChecksum(entry)
	}
	return copies
}
