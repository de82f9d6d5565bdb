package join

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// buffer holds the events of one side of a join, in order of arrival. Events whose keys have the same hash are linked
// by sequence number, so the map holds no pointer, and eviction mostly visits only what it removes.
type buffer struct {
	entries []entry
	// evictedCount is the number of entries before entries[0]. Sequence numbers count from 1.
	evictedCount int64
	// latestByHash has the sequence number of the last entry with each hash.
	latestByHash map[uint64]int64
	// minLength is the least length of entries since the last rebuild.
	minLength int
}

type entry struct {
	// keyAndData holds the canonical form of the key, and from keyLength on the event.
	keyAndData []byte
	keyLength  int
	time       int64
	hash       uint64
	// previous is the sequence number of the entry before this one with the same hash, or 0.
	previous int64
}

// timedEvent is an event and its time.
type timedEvent struct {
	data value.Value
	time int64
}

// hashedKey is the canonical form of a key, and its hash.
type hashedKey struct {
	canonical []byte
	hash      uint64
}

var hashSeed = maphash.MakeSeed()

func hashKey(canonical []byte) hashedKey {
	return hashedKey{canonical, maphash.Bytes(hashSeed, canonical)}
}

// entryBytes is charged for an entry, in addition to its key and its event.
const entryBytes = 96

// add copies key and event.
func (b *buffer) add(key hashedKey, event timedEvent) {
	keyAndData := slices.Concat(key.canonical, event.data)
	b.link(entry{keyAndData: keyAndData, keyLength: len(key.canonical), time: event.time, hash: key.hash})
}

func (b *buffer) link(e entry) {
	if b.latestByHash == nil {
		b.latestByHash = map[uint64]int64{}
	}
	e.previous = b.latestByHash[e.hash]
	b.entries = append(b.entries, e)
	b.latestByHash[e.hash] = b.evictedCount + int64(len(b.entries))
}

// findEvents returns the events with key whose times are from minTime to maxTime, in order of arrival. It uses the
// memory of found.
func (b *buffer) findEvents(found []timedEvent, key hashedKey, minTime, maxTime int64) []timedEvent {
	found = found[:0]
	for sequence := b.latestByHash[key.hash]; sequence > b.evictedCount; {
		e := &b.entries[sequence-b.evictedCount-1]
		if minTime <= e.time && e.time <= maxTime && bytes.Equal(e.keyAndData[:e.keyLength], key.canonical) {
			found = append(found, timedEvent{e.keyAndData[e.keyLength:], e.time})
		}
		sequence = e.previous
	}
	slices.Reverse(found)
	return found
}

// evictBefore removes entries with times before minTime, and returns their charge. It stops at the first entry that has
// not expired. One that is dated far ahead would keep all later ones, so it visits them all whenever the buffer doubles.
func (b *buffer) evictBefore(minTime int64) (byteCount int) {
	for len(b.entries) > 0 && b.entries[0].time < minTime {
		oldest := &b.entries[0]
		b.evictedCount++
		if b.latestByHash[oldest.hash] == b.evictedCount {
			delete(b.latestByHash, oldest.hash)
		}
		byteCount += entryBytes + len(oldest.keyAndData)
		*oldest = entry{}
		b.entries = b.entries[1:]
	}
	b.minLength = min(b.minLength, len(b.entries))
	if len(b.entries) > 2*b.minLength {
		byteCount += b.rebuild(minTime)
	}
	return byteCount
}

// rebuild removes every entry with a time before minTime, and returns their charge.
func (b *buffer) rebuild(minTime int64) (byteCount int) {
	entries := b.entries
	*b = buffer{}
	for _, e := range entries {
		if e.time < minTime {
			byteCount += entryBytes + len(e.keyAndData)
		} else {
			b.link(e)
		}
	}
	b.minLength = len(b.entries)
	return byteCount
}
