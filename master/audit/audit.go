// Package audit keeps a master's audit log: a JSON line for each entry, in files that rotate.
package audit

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/mantid-io/mantid/api"
)

const (
	fileMB, oldFiles = 25, 7
	// maxLineBytes holds the largest request, however it is escaped.
	maxLineBytes = 16 << 20
)

// kinds each have files of their own, so that no flood of refusals or queries pushes out a change.
var kinds = []string{"changes", "queries", "refusals"}

func getKindIndex(e api.AuditEntry) int {
	switch {
	case e.Status >= 400:
		return 2
	case e.Status == 0 || e.Via != "":
		return 1
	}
	return 0
}

// Log is safe for concurrent use.
type Log struct {
	dir             string
	files           []*lumberjack.Logger // by kind
	endsWithNewline [3]atomic.Bool       // by kind; set once the file is known to end with a complete line
}

// Open returns the log in a directory, which it makes at the first entry.
func Open(dir string) *Log {
	l := &Log{dir: dir}
	for _, kind := range kinds {
		l.files = append(l.files,
			&lumberjack.Logger{Filename: filepath.Join(dir, kind+".log"), MaxSize: fileMB, MaxBackups: oldFiles})
	}
	return l
}

// Close closes the files.
func (l *Log) Close() (err error) {
	for _, file := range l.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// Record appends an entry. It does not wait for the disk.
func (l *Log) Record(e api.AuditEntry) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	kind := getKindIndex(e)
	// A crash or a full disk may have left a truncated line, which must not corrupt this one.
	line = append(line, '\n')
	if !l.endsWithNewline[kind].Swap(true) {
		line = append([]byte("\n"), line...)
	}
	if _, err = l.files[kind].Write(line); err != nil {
		l.endsWithNewline[kind].Store(false)
	}
	return err
}

// Read returns the last entries, up to limit, from a time on.
func (l *Log) Read(ctx context.Context, since time.Time, limit int) (entries []api.AuditEntry, err error) {
	for _, kind := range kinds {
		some, err := l.readKind(ctx, kind, since, limit)
		if err != nil {
			return nil, err
		}
		entries = append(entries, some...)
	}
	return Last(entries, limit), nil
}

// Last sorts entries by time, and returns up to limit of the latest.
func Last(entries []api.AuditEntry, limit int) []api.AuditEntry {
	slices.SortStableFunc(entries, func(a, b api.AuditEntry) int { return a.Time.Compare(b.Time) })
	return entries[max(len(entries)-limit, 0):]
}

func (l *Log) readKind(ctx context.Context, kind string, since time.Time, limit int) (entries []api.AuditEntry,
	err error) {
	files, err := os.ReadDir(l.dir) // sorted by name: those that are dated, and then the current one
	if os.IsNotExist(err) {
		return nil, nil
	}
	for _, file := range slices.Backward(files) {
		info, statErr := file.Info()
		if statErr != nil || !strings.HasPrefix(file.Name(), kind) {
			continue
		}
		if err != nil || len(entries) >= limit || info.ModTime().Before(since.Add(-time.Second)) {
			break
		}
		var older []api.AuditEntry
		older, err = readFile(ctx, filepath.Join(l.dir, file.Name()), since, limit-len(entries))
		entries = append(older, entries...)
	}
	return entries, err
}

// readFile skips a line that a crash or a full disk truncated.
func readFile(ctx context.Context, path string, since time.Time, limit int) (entries []api.AuditEntry, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Buffer(nil, maxLineBytes); lines.Scan() && ctx.Err() == nil; {
		var e api.AuditEntry
		if json.Unmarshal(lines.Bytes(), &e) == nil && !e.Time.Before(since) {
			entries = append(entries[max(len(entries)+1-limit, 0):], e)
		}
	}
	if lines.Err() != nil {
		return nil, lines.Err()
	}
	return entries, ctx.Err()
}
