package scan

import (
	"encoding/binary"

	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/value"
)

const (
	// maxCachedKeys and maxCachedKeyBytes bound a key cache to about a megabyte.
	maxCachedKeys     = 4096
	maxCachedKeyBytes = 128
	// fullCacheEvents is the number of events after which a full cache is cleared, to evict keys no longer in use.
	fullCacheEvents = 50_000
)

// keyEntry describes one key at one path. The events of an application mostly repeat their keys in the same order, so
// each entry predicts the next key. The scanner confirms a prediction with two word comparisons, and neither hashes the
// key nor applies the mask rules again.
type keyEntry struct {
	// words holds the first 16 bytes of text. wordMasks has zeros for the bytes beyond its end.
	words, wordMasks [2]uint64
	text             string     // the key as written, with its quotes and the colon
	next             prediction // the key after this one
	first            prediction // the first key of this key's object
	node             *Node      // nil if no query references the key
	secrecy          mask.Secrecy
	// isPairName and isPairValue say which part of a name and value pair the key may hold. An element may be a name.
	isPairName, isPairValue bool
	// keyHasSecret is set if the text of the key contains a secret.
	keyHasSecret bool
	// concernsMask is set if secrecy, isPairValue or keyHasSecret is.
	concernsMask bool
	// isRecorded is set if the scanner must record the key's value, for node or for masking.
	isRecorded bool

	isTransient bool      // not in the cache, and reused for the next such key
	element     *keyEntry // represents the elements of this key's list
	path        []byte    // from [mask.Rules.ClassifyKey]
	children    map[string]*keyEntry
}

// prediction holds the last two keys that were found at one position. An optional field makes them alternate.
type prediction struct{ latest, previous *keyEntry }

func (p *prediction) update(entry *keyEntry) {
	if entry != p.latest {
		p.latest, p.previous = entry, p.latest
	}
}

// isAt reports whether the text of entry, which may be nil, is at index i of b.
func (entry *keyEntry) isAt(b []byte, i int) bool {
	// The key's first character settles most mismatches without a call.
	return entry != nil && len(b)-i >= len(entry.text) && b[i+1] == entry.text[1] &&
		string(b[i:i+len(entry.text)]) == entry.text
}

// isPrefixOf reports whether b begins with the entry's text, which must be at most 16 bytes long.
func (entry *keyEntry) isPrefixOf(b *[16]byte) bool {
	return (binary.LittleEndian.Uint64(b[:])^entry.words[0])&entry.wordMasks[0]|
		(binary.LittleEndian.Uint64(b[8:])^entry.words[1])&entry.wordMasks[1] == 0
}

// keyCache finds the entry of a key. Keys that are data, such as ids, can fill it. Further entries are then computed
// for each occurrence, without allocating.
type keyCache struct {
	rules     *mask.Rules
	root      *keyEntry
	size, age int
	spare     [value.MaxDepth + 1]keyEntry
	buf       []byte
}

func newKeyCache(root *Node, rules *mask.Rules) *keyCache {
	c := &keyCache{rules: rules}
	c.reset(root)
	return c
}

func (c *keyCache) reset(root *Node) {
	c.root, c.size, c.age = &keyEntry{node: root}, 0, 0
}

// nextEvent returns the entry that represents the whole event.
func (c *keyCache) nextEvent() *keyEntry {
	if c.size >= maxCachedKeys {
		c.age++
		if c.age > fullCacheEvents {
			c.reset(c.root.node)
		}
	}
	return c.root
}

// newEntry returns an empty entry, which is transient unless it is cacheable and fits in the cache.
func (c *keyCache) newEntry(parent *keyEntry, depth int, isCacheable bool) *keyEntry {
	if isCacheable && !parent.isTransient && c.size < maxCachedKeys {
		c.size++
		return &keyEntry{}
	}
	entry := &c.spare[depth]
	*entry = keyEntry{isTransient: true, path: entry.path[:0]}
	return entry
}

// findMember returns the entry of the key quoted in parent's object.
func (c *keyCache) findMember(parent *keyEntry, quoted value.Value, depth int) *keyEntry {
	if entry := parent.children[string(quoted)]; entry != nil {
		return entry
	}
	// The scanner checks the encoding of transient keys only.
	isCacheable := len(quoted) <= maxCachedKeyBytes && value.HasValidUnicode(quoted)
	entry, key := c.newEntry(parent, depth, isCacheable), quoted.Unquote(&c.buf)
	entry.path, entry.secrecy = c.rules.ClassifyKey(entry.path, parent.path, key)
	if parent.node != nil && !parent.secrecy.HidesObjects() {
		entry.node = parent.node.ByKey[string(key)]
	}
	if c.rules.HasRules() {
		entry.isPairName, entry.isPairValue = mask.IsPairNameKey(key), mask.IsPairValueKey(key)
		entry.keyHasSecret = mask.HasTrigger(key) && (entry.isTransient || c.rules.HasSecret(quoted))
	}
	entry.concernsMask = entry.secrecy != mask.NeverSecret || entry.isPairValue || entry.keyHasSecret
	entry.isRecorded = entry.concernsMask || entry.node != nil
	if entry.isTransient {
		return entry
	}
	entry.text = string(quoted) + ":"
	var text, masks [16]byte
	for i := range copy(text[:], entry.text) {
		masks[i] = 0xff
	}
	for i := range entry.words {
		entry.words[i], entry.wordMasks[i] = binary.LittleEndian.Uint64(text[8*i:]), binary.LittleEndian.Uint64(masks[8*i:])
	}
	if parent.children == nil {
		parent.children = map[string]*keyEntry{}
	}
	parent.children[entry.text[:len(quoted)]] = entry
	return entry
}

// findElement returns the entry of the elements of parent's list.
func (c *keyCache) findElement(parent *keyEntry, depth int) *keyEntry {
	if parent.element != nil {
		return parent.element
	}
	entry := c.newEntry(parent, depth, true)
	entry.isPairName = true
	if parent.node != nil && !parent.secrecy.HidesLists() {
		entry.node = parent.node.element
		entry.isRecorded = entry.node != nil && entry.node.isWatched
	}
	entry.path = append(entry.path, parent.path...)
	if !entry.isTransient {
		parent.element = entry
	}
	return entry
}
