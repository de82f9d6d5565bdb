package kafka

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

// commitMetadata is stored as JSON with each committed offset.
type commitMetadata struct {
	// EmittedBefore is the time before which all windows had been emitted.
	EmittedBefore int64 `json:"skip,omitempty"`
	// TopicID distinguishes the topic from a deleted one of the same name. It is empty before Kafka 2.8.
	TopicID string `json:"topicId,omitempty"`
	// LostUntil is the latest time at which records were found to be missing. Windows that began by then are partial.
	LostUntil int64 `json:"lostUntil,omitempty"`
	// Readers has an entry for the last few runs that read the partition: two
	// versions of a job share it while one replaces the other.
	Readers []readerState `json:"readers,omitempty"`
}

// readerState says how far one run of a job has read beyond the committed offset.
type readerState struct {
	RunID string `json:"run"`
	// Released is set if the worker released the partition cleanly, at Position.
	Released   bool  `json:"released,omitempty"`
	Position   int64 `json:"position,omitempty"`
	Latest     int64 `json:"latest,omitempty"`
	StreamTime int64 `json:"streamTime,omitempty"`
}

const (
	maxReaders     = 3
	maxCheckpoints = 1024
	unknownOffset  = -1
	// maxFutureMillis is how far a timestamp may be ahead of the clock. A record holds back its partition's commits
	// until its window has closed. Kafka 4.0 has the same default for message.timestamp.after.max.ms.
	maxFutureMillis = 3600_000
)

// checkpoint says that no record before offset has a time after maxTime.
type checkpoint struct{ offset, maxTime int64 }

// partition is a worker's state of one assigned partition. It does no I/O and reads no clock.
type partition struct {
	id       int32
	metadata commitMetadata
	// committed is the offset that may be committed, and stored the last that this worker has committed, or unknownOffset.
	committed, stored int64

	// position is the next offset to read, and end the next to be written. Each begins as unknownOffset.
	position, end int64
	// startsAtEnd is set if an unknown position begins at the end of the log, and not at its start.
	startsAtEnd bool
	checkpoints []checkpoint
	// maxTime is the greatest time read, and streamTime the greatest that was not in the future.
	maxTime, streamTime int64
	// isAhead is set if the last record read was dated in the future.
	isAhead bool
	// lastActiveTime is when the partition last had a record to read, and listedAt when its leader last confirmed its end.
	lastActiveTime, listedAt time.Time
	watermark                int64
	// maxEpoch and maxTimestamp are those of all the records that this worker has read, if hasRead is set.
	hasRead      bool
	maxEpoch     int32
	maxTimestamp int64
}

// restorePartition returns the state of a newly assigned partition. ok is false if another worker of this run lost the
// partition without committing its read position: its records are in open windows, and reading them again would count
// them twice.
func restorePartition(id int32, runID string, committed int64, metadata string, now time.Time) (p *partition, ok bool) {
	p = &partition{
		id: id, committed: committed, stored: unknownOffset, position: committed, end: unknownOffset,
		maxTime: engine.NoTime, streamTime: engine.NoTime, watermark: engine.NoTime, lastActiveTime: now,
	}
	_ = json.Unmarshal([]byte(metadata), &p.metadata) // another program's metadata is ignored
	i := slices.IndexFunc(p.metadata.Readers, func(r readerState) bool { return r.RunID == runID })
	if i < 0 {
		return p, true
	}
	entry := p.metadata.Readers[i]
	p.metadata.Readers = slices.Delete(p.metadata.Readers, i, i+1)
	if entry.Released && entry.Position > committed {
		p.position, p.maxTime, p.streamTime = entry.Position, entry.Latest, entry.StreamTime
		p.checkpoints = []checkpoint{{entry.Position, entry.Latest}}
	}
	return p, entry.Released
}

// needsClaim reports whether the partition can be read, and this worker has not yet recorded that in a commit.
func (p *partition) needsClaim() bool {
	return p.position != unknownOffset && p.stored == unknownOffset
}

// applyBounds moves the position past offsets that hold no record, or gives it its first value. It returns how many
// unread offsets retention has deleted.
func (p *partition) applyBounds(b bounds) (expiredCount int64) {
	if !b.listedAt.After(p.listedAt) {
		return 0
	}
	// Producers could not reach the partition either, so an outage does not count as idle time.
	if outage := b.listedAt.Sub(p.listedAt) - maxListingInterval; outage > 0 && p.lastActiveTime.Before(b.listedAt) {
		p.lastActiveTime = p.lastActiveTime.Add(min(outage, b.listedAt.Sub(p.lastActiveTime)))
	}
	p.end, p.listedAt = b.end, b.listedAt
	switch {
	case p.position == unknownOffset && p.startsAtEnd:
		p.position, p.committed = b.end, b.end
	case p.position == unknownOffset:
		p.position, p.committed = b.start, b.start
	case p.position < b.start:
		expiredCount, p.position = b.start-p.position, b.start
		p.addCheckpoint()
	case p.position >= b.gap.from && p.position < b.gap.to:
		p.position = b.gap.to
		p.addCheckpoint()
	}
	return expiredCount
}

// recordRead moves the position past a record.
func (p *partition) recordRead(offset int64, leaderEpoch int32, timestamp int64) {
	if !p.hasRead {
		p.hasRead, p.maxEpoch, p.maxTimestamp = true, leaderEpoch, timestamp
	}
	p.position, p.maxEpoch, p.maxTimestamp = offset+1, max(p.maxEpoch, leaderEpoch), max(p.maxTimestamp, timestamp)
}

// isRepeat reports whether a record has been read before. The client goes back if a new leader cannot say where its log
// diverged. Only a later leader, or a new topic of the same name, can have written another record at an old offset.
func (p *partition) isRepeat(offset int64, leaderEpoch int32, timestamp int64) bool {
	return p.hasRead && offset < p.position && leaderEpoch <= p.maxEpoch && timestamp <= p.maxTimestamp
}

// rewind moves the position back, after the log has been truncated. No later offset may be committed any more.
func (p *partition) rewind(offset int64) {
	p.position, p.committed = offset, min(p.committed, offset)
	for i := range p.checkpoints {
		p.checkpoints[i].offset = min(p.checkpoints[i].offset, offset)
	}
}

// observeTime takes the time of a record that was read at now.
func (p *partition) observeTime(recordTime, now int64) {
	p.maxTime, p.isAhead = max(p.maxTime, recordTime), recordTime > now
	if !p.isAhead {
		p.streamTime = max(p.streamTime, recordTime)
	}
}

// addCheckpoint records the position. A full list drops every other entry, which only makes commits coarser.
func (p *partition) addCheckpoint() {
	if len(p.checkpoints) == maxCheckpoints {
		for i := range maxCheckpoints / 2 {
			p.checkpoints[i] = p.checkpoints[2*i+1]
		}
		p.checkpoints = p.checkpoints[:maxCheckpoints/2]
	}
	p.checkpoints = append(p.checkpoints, checkpoint{p.position, p.maxTime})
}

// takeCommittableOffset returns the offset before which all records have a time before ackedWatermark.
func (p *partition) takeCommittableOffset(ackedWatermark int64) int64 {
	offset := p.committed
	for len(p.checkpoints) > 0 && p.checkpoints[0].maxTime < ackedWatermark {
		offset, p.checkpoints = p.checkpoints[0].offset, p.checkpoints[1:]
	}
	return offset
}

func (p *partition) encodeMetadata(runID string, released bool) string {
	entry := readerState{RunID: runID, Released: released}
	if released {
		entry.Position, entry.Latest, entry.StreamTime = p.position, p.maxTime, p.streamTime
	}
	n := p.metadata
	n.Readers = append([]readerState{entry}, n.Readers[:min(len(n.Readers), maxReaders-1)]...)
	text, _ := json.Marshal(n) // it holds only strings and numbers
	return string(text)
}

// advanceWatermark returns the partition's watermark: its stream time minus the allowed lateness. A partition that has
// been read to its end for idleTimeout holds no window open, and its watermark then follows the clock. Only time that
// its leader has confirmed counts as idle, since an unreachable partition may be receiving records.
func (p *partition) advanceWatermark(now time.Time, lateness, idleTimeout time.Duration) wire.Partition {
	if p.position < p.end || p.end == unknownOffset {
		p.lastActiveTime = now
	} else if p.isAhead {
		// The producer's clock is ahead, and no backlog follows its record.
		p.streamTime = max(p.streamTime, min(p.maxTime, p.listedAt.UnixMilli()))
	}
	idleDuration := p.listedAt.Sub(p.lastActiveTime)
	if p.streamTime != engine.NoTime {
		t := p.streamTime
		if idleDuration >= idleTimeout {
			t += idleDuration.Milliseconds()
		}
		p.watermark = max(p.watermark, min(t, now.UnixMilli())-lateness.Milliseconds())
	}
	return wire.Partition{ID: p.id, Watermark: p.watermark, Idle: idleDuration >= idleTimeout}
}
