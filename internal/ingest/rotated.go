package ingest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/mql"
)

const (
	pollInterval = 50 * time.Millisecond
	// backlogBytesPerSecond is a query's default budget. At the disk's speed, a backlog would overflow the publisher.
	backlogBytesPerSecond = 8 << 20
)

// RotatedLog is a log as Nomad writes it: to Path.0, then Path.1, and so on. It need not exist yet.
type RotatedLog struct {
	Path string
	// CheckpointPath is the file that tells the next process where this one stopped.
	CheckpointPath string
}

// logReader reads a [RotatedLog] from its checkpoint, or else from its oldest file, and waits for more like tail -F.
// Once ctx ends it reads to the log's end, or until drainDone is closed.
type logReader struct {
	RotatedLog
	ctx       context.Context
	drainDone <-chan struct{}
	notice    func(string)
	reportGap func(gap)
	// hasSubscriber reports whether any query reads the lines.
	hasSubscriber func() bool

	// mu is held during a Read, which may outlive the reading of events.
	mu   sync.Mutex
	file *logFile // nil until the next file exists
	// nextIndex is the index that the next file has, unless some are removed.
	nextIndex int
	// backlogBytes is what is left of the text that the log had at the start.
	backlogBytes int64
	// isStopping is set once the writer has had time to flush after ctx ended.
	isStopping, isClosed bool

	checkpoints *checkpointFile // nil if none can be kept
	// lineEnd follows the last complete line that was read from the log, and partialLine is the text after that.
	// Read withholds partialLine, since a restart reads it again.
	lineEnd     position
	partialLine []byte
	// completeLines is the text before lineEnd that Read has not returned yet.
	completeLines bytes.Buffer
}

func (r *logReader) start() error {
	indexes, err := listLogIndexes(r.Path)
	if err != nil {
		return err
	}
	if err := r.seekToStart(indexes); err != nil {
		return err
	}
	firstIndex := r.nextIndex
	if r.file != nil {
		firstIndex, r.backlogBytes = r.file.index, -r.file.offset
	}
	for _, index := range indexes {
		if info, err := os.Stat(formatLogPath(r.Path, index)); err == nil && index >= firstIndex {
			r.backlogBytes += info.Size()
		}
	}
	return nil
}

func (r *logReader) seekToStart(indexes []int) (err error) {
	if len(indexes) == 0 {
		r.notice(fmt.Sprintf("there is no %s.0 yet; waiting for it", r.Path))
	}
	var saved *checkpoint
	r.checkpoints, saved, err = openCheckpoint(r.CheckpointPath)
	switch {
	case err != nil:
		r.notice(fmt.Sprintf("cannot keep a checkpoint: %v; give --checkpoint a new, writable file", err))
		return r.startAtEnd(indexes)
	case saved != nil:
		return r.resume(*saved, indexes)
	case len(indexes) > 0:
		r.notice(fmt.Sprintf("there is no checkpoint yet, so reading starts at the top of %s.%d", r.Path, indexes[0]))
		r.nextIndex = indexes[0]
		if r.nextIndex > 0 {
			r.reportGap(gap{detail: "the log's first files were removed before the publisher started"})
		}
	}
	return nil
}

// startAtEnd is for a process that cannot know which lines an earlier one has sent.
func (r *logReader) startAtEnd(indexes []int) (err error) {
	if len(indexes) == 0 {
		return nil
	}
	r.file, err = openLogFile(r.Path, slices.Max(indexes))
	if err != nil {
		return err
	}
	r.nextIndex = r.file.index + 1
	if err := r.file.seekToLastLine(); err != nil {
		return err
	}
	if r.file.index > 0 || r.file.offset > 0 {
		r.reportGap(gap{detail: "the publisher has no checkpoint, so it skipped the log's existing lines"})
	}
	return nil
}

func (r *logReader) resume(saved checkpoint, indexes []int) (err error) {
	if !saved.IsFlushed {
		r.reportGap(gap{detail: "the previous publisher was killed, and may not have sent the last lines that it read"})
	}
	r.lineEnd, r.nextIndex = saved.position, saved.FileIndex
	if len(indexes) == 0 || slices.Max(indexes) < saved.FileIndex {
		if r.lineEnd != (position{}) {
			r.reportGap(gap{detail: "the log was removed while no publisher was reading it"})
		}
		r.lineEnd, r.nextIndex = position{}, 0
		return nil
	}
	r.file, err = openLogFile(r.Path, saved.FileIndex)
	if errors.Is(err, os.ErrNotExist) {
		return nil // openNextFile reports the gap
	} else if err != nil {
		return err
	}
	r.nextIndex++
	err = r.file.seekTo(saved.Offset)
	if errors.Is(err, errTruncated) || err == nil && r.file.getPosition(0) != saved.position {
		r.rewindTruncated()
		return nil
	}
	return err
}

// Read returns complete lines. They run on from one file into the next, since Nomad may cut a line between two.
func (r *logReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.isClosed && r.completeLines.Len() == 0 {
		byteCount, err := r.readAvailable(len(p))
		switch {
		case err != nil:
			return 0, err
		case byteCount > 0:
			r.throttleBacklog(byteCount)
		case r.isStopping:
			r.finishLastLine()
			return r.completeLines.Read(p)
		default:
			r.waitForText()
		}
	}
	return r.completeLines.Read(p)
}

func (r *logReader) waitForText() {
	select {
	case <-time.After(pollInterval):
	case <-r.ctx.Done():
		time.Sleep(idleTimeout)
		r.isStopping = true
	}
}

// finishLastLine releases a last line that lacks only its newline, and leaves any other for the next process.
func (r *logReader) finishLastLine() {
	text := bytes.Trim(r.partialLine, " \t\r\x00")
	if len(text) == 0 {
		return
	}
	if (text[0] == '{' || text[0] == '[') && json.Valid(text) {
		r.saveLineEnd(0)
		return
	}
	r.notice(fmt.Sprintf("%s: the last line is incomplete, so its %d bytes are left for the next start",
		r.Path, len(r.partialLine)))
}

func (r *logReader) throttleBacklog(byteCount int) {
	backlogBytes := min(int64(byteCount), r.backlogBytes)
	r.backlogBytes -= backlogBytes
	if backlogBytes > 0 && r.ctx.Err() == nil && r.hasSubscriber() {
		time.Sleep(time.Duration(backlogBytes) * time.Second / backlogBytesPerSecond)
	}
}

// readAvailable extends completeLines and partialLine, and returns by how many bytes: 0 at the end of the newest file.
func (r *logReader) readAvailable(maxBytes int) (int, error) {
	// A file is finished once it is at its end after its successor has been seen.
	successor := -1
	for {
		byteCount, err := r.readFile(maxBytes)
		if byteCount > 0 || err != nil {
			return byteCount, err
		}
		if successor < 0 {
			successor, err = r.findSuccessor()
			if successor < 0 || err != nil {
				return 0, err
			}
			continue
		}
		isContiguous, err := r.openNextFile(successor)
		if err != nil {
			return 0, err
		}
		if !isContiguous {
			return r.endPartialLine(), nil
		}
		successor = -1
	}
}

func (r *logReader) readFile(maxBytes int) (int, error) {
	if r.file == nil {
		return 0, nil
	}
	text, err := r.file.readNext(maxBytes)
	if errors.Is(err, errTruncated) {
		r.rewindTruncated()
		return r.endPartialLine(), nil
	}
	if len(text) == 0 {
		return 0, err
	}
	select {
	case <-r.drainDone:
		return 0, errInterrupted
	default:
	}
	partialStart := bytes.LastIndexByte(text, '\n') + 1
	if partialStart > 0 {
		r.saveLineEnd(len(text) - partialStart)
		r.completeLines.Write(text[:partialStart])
	}
	r.partialLine = append(r.partialLine, text[partialStart:]...)
	if len(r.partialLine) > mql.MaxEventBytes {
		r.saveLineEnd(0)
	}
	return len(text), nil
}

// findSuccessor returns the index of the file to read after the current one, or -1.
func (r *logReader) findSuccessor() (int, error) {
	if r.file != nil && r.file.isReplaced() {
		return r.file.index, nil
	}
	indexes, err := listLogIndexes(r.Path)
	if i, _ := slices.BinarySearch(indexes, r.nextIndex); i < len(indexes) {
		return indexes[i], err
	}
	return -1, err
}

func (r *logReader) openNextFile(index int) (isContiguous bool, err error) {
	file, err := openLogFile(r.Path, index)
	if errors.Is(err, os.ErrNotExist) {
		return true, nil // it has just been removed, which its successor will show
	} else if err != nil {
		return false, err
	}
	if r.file != nil {
		r.file.Close()
	}
	missingCount := index - r.nextIndex
	r.file, r.nextIndex = file, index+1
	if missingCount > 0 {
		files := humanize.Quantity(int64(missingCount), "log file")
		r.reportGap(gap{detail: "rotation removed " + files + " that had not been read to the end", isCertain: true})
	}
	return missingCount == 0, nil
}

// rewindTruncated always reports a gap, since lines may have been written between the last read and the truncation.
func (r *logReader) rewindTruncated() {
	if unreadBytes := r.file.observedSize - r.file.offset; unreadBytes > 0 {
		r.reportGap(gap{detail: fmt.Sprintf("the log was truncated with %d bytes unread", unreadBytes), isCertain: true})
	} else {
		r.reportGap(gap{detail: "the log was truncated, and any line written since the last read is lost"})
	}
	r.file.rewind()
}

// endPartialLine adds a newline, so that the text before a gap does not spoil the first line after it.
// It returns the number of bytes added.
func (r *logReader) endPartialLine() int {
	r.saveLineEnd(0)
	r.completeLines.WriteByte('\n')
	return 1
}

// saveLineEnd records that a line ends some bytes before the end of the last read, and releases partialLine.
func (r *logReader) saveLineEnd(bytesBack int) {
	r.completeLines.Write(r.partialLine)
	r.lineEnd, r.partialLine = r.file.getPosition(bytesBack), r.partialLine[:0]
	r.saveCheckpoint(false)
}

func (r *logReader) saveCheckpoint(isFlushed bool) {
	if r.checkpoints == nil {
		return
	}
	if err := r.checkpoints.save(checkpoint{r.lineEnd, isFlushed}); err != nil {
		r.notice(fmt.Sprintf("cannot save the checkpoint, so a restart will send lines again: %v", err))
		r.checkpoints.Close()
		r.checkpoints = nil
	}
}

// close is called once the publisher has flushed, after Read has failed or ctx has ended.
func (r *logReader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isClosed = true
	r.saveCheckpoint(true)
	if r.checkpoints != nil {
		r.checkpoints.Close()
	}
	if r.file != nil {
		r.file.Close()
	}
}
