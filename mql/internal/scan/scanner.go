package scan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// scanner validates that an event is a JSON object, records the locations of a tree's nodes, and finds the values of
// secret keys.
//
// It replaces a JSON library because this pass is most of what Mantid costs an application; docs/performance.md
// compares the two. FuzzScan in package mql checks it against encoding/json.
type scanner struct {
	keys *keyCache
	// Data is the current event. It may still contain secrets that [Event.Get] would mask.
	Data []byte

	// slots is indexed by node ID. A slot is valid only if its stamp equals Stamp.
	slots []slot
	// Stamp increases with each scan.
	Stamp uint64
	// Found lists the nodes that the event has, children before their parent.
	Found []*Node
	// ListValues lists the values that [Node.WatchElements] asked for.
	ListValues []ListValue

	secrets []secretSpan // in order, none inside another
	// hasRepeatedKey is set if the key of some node occurs twice.
	hasRepeatedKey bool
	// texts lists the strings that are long enough to contain a secret, if recordsTexts is set.
	texts        []textSpan
	recordsTexts bool
	// hasPairValue and hasSecretInKey are set if some key's entry has isPairValue or keyHasSecret.
	hasPairValue, hasSecretInKey bool
	// mayBeInvalidUnicode is set if a string has an escape or is not ASCII.
	mayBeInvalidUnicode bool
	isMultiline         bool
	isTooDeep           bool
}

// slot is the location of a value. It is empty for null.
type slot struct {
	start, end int32
	stamp      uint64
	// isChecked is set once the value is known to contain no secret, or its secrets have been masked.
	isChecked bool
}

// ListValue is the location in the event of a watched value inside a list.
type ListValue struct {
	WatchID    int32
	Start, End int32
}

// textSpan is a string, with its quotes, in the event as it was scanned.
type textSpan struct {
	start, end           int32
	isPairName, isInList bool
}

// secretSpan is the location of a secret key's value. shift is the distance by which masking moves the bytes after it.
type secretSpan struct{ start, end, shift int32 }

var (
	errNotObject = errors.New("event is not a JSON object")
	errTooDeep   = fmt.Errorf("event is nested deeper than the limit of %d levels", value.MaxDepth)
)

// The scanning functions return the index after what they read, or else the bitwise complement of the index of the
// error, which is negative.

func (s *scanner) scan(data []byte) error {
	start := value.SkipSpace(data, 0)
	b := data[start:]
	s.Stamp++
	s.Found, s.ListValues, s.secrets = s.Found[:0], s.ListValues[:0], s.secrets[:0]
	s.texts, s.hasPairValue, s.hasSecretInKey, s.mayBeInvalidUnicode = s.texts[:0], false, false, false
	s.hasRepeatedKey, s.isMultiline, s.isTooDeep = false, false, false
	if len(b) == 0 || b[0] != '{' {
		return errNotObject
	}
	end := s.scanContainer(b, 0, s.keys.nextEvent(), 1)
	if end >= 0 && value.SkipSpace(b, end) < len(b) {
		end = ^value.SkipSpace(b, end)
	}
	switch {
	case s.isTooDeep:
		return errTooDeep
	case ^end >= len(b):
		return fmt.Errorf("%w: it ends too soon", errNotObject)
	case end < 0:
		return fmt.Errorf("%w: unexpected %q at byte %d", errNotObject, b[^end:^end+1], start+^end+1)
	}
	s.Data = b[:end]
	s.slots[0] = slot{end: int32(end), stamp: s.Stamp}
	if s.hasRepeatedKey {
		s.dropOverwritten()
	}
	return nil
}

// scanContainer scans the object or list that opens at i, which is the value of parent. The common cases are inlined in
// one loop, because a call for each key and value costs a quarter more.
func (s *scanner) scanContainer(b []byte, i int, parent *keyEntry, depth int) int {
	if depth > value.MaxDepth {
		s.isTooDeep = true
		return ^i
	}
	closer := b[i] + 2 // "]" after "[", "}" after "{"
	i++
	if i < len(b) && b[i] <= ' ' {
		i = s.skipSpace(b, i)
	}
	if i < len(b) && b[i] == closer {
		return i + 1
	}
	var entry *keyEntry
	predicted := &parent.first
	if closer == ']' {
		entry, predicted = s.keys.findElement(parent, depth), nil
	}
	for {
		if predicted != nil {
			entry = predicted.latest
			if entry != nil && i+16 <= len(b) && len(entry.text) <= 16 && entry.isPrefixOf((*[16]byte)(b[i:])) {
				i += len(entry.text)
			} else {
				entry, i = s.scanKey(b, i, parent, predicted, depth)
				if i < 0 {
					return i
				}
			}
			predicted = &entry.next
		}

	value:
		if uint(i) >= uint(len(b)) {
			return ^i
		}
		start := i
		switch c := b[i]; {
		case c == '"':
			for i++; ; i += 8 {
				if i+8 > len(b) {
					i = s.shortStringEnd(b, i)
					break
				}
				if stops := value.ASCIIStops(binary.LittleEndian.Uint64(b[i:])); stops != 0 {
					i += bits.TrailingZeros64(stops) >> 3
					if b[i] == '"' {
						i++
					} else {
						i, s.mayBeInvalidUnicode = value.StringEnd(b, i), true
					}
					break
				}
			}
			if s.recordsTexts && i-start >= len(`"pw"`) && entry.secrecy <= mask.SecretIfText {
				s.texts = append(s.texts, textSpan{int32(start), int32(i), entry.isPairName, predicted == nil})
			}
		case c-'1' < 9:
			if i+8 < len(b) {
				i += bits.TrailingZeros64(value.NonDigits(binary.LittleEndian.Uint64(b[i:]))) >> 3
			}
			c = b[i]
			if c != ',' && c != '}' {
				i = value.NumberEndFrom(b, i)
			}
		case c == '{' || c == '[':
			i = s.scanContainer(b, i, entry, depth+1)
		case value.IsSpace(c):
			i = s.skipSpace(b, i)
			goto value
		default:
			i = value.ScalarEnd(b, i)
		}
		if i < 0 {
			return i
		}
		if entry.isRecorded {
			s.recordValue(entry, b, int32(start), int32(i))
		}

	separator:
		if uint(i) >= uint(len(b)) {
			return ^i
		}
		switch c := b[i]; {
		case c == ',':
			i++
		case c == closer:
			return i + 1
		case value.IsSpace(c):
			i = s.skipSpace(b, i)
			goto separator
		default:
			return ^i
		}
	}
}

// scanKey scans a key and its colon when the fast comparison has failed, and corrects the prediction.
func (s *scanner) scanKey(b []byte, i int, parent *keyEntry, predicted *prediction, depth int) (*keyEntry, int) {
	i = s.skipSpace(b, i)
	if entry := predicted.latest; entry.isAt(b, i) {
		return entry, i + len(entry.text)
	}
	if entry := predicted.previous; entry.isAt(b, i) {
		predicted.update(entry)
		return entry, i + len(entry.text)
	}
	if i >= len(b) || b[i] != '"' {
		return nil, ^i
	}
	end := value.StringEnd(b, i+1)
	if end < 0 {
		return nil, end
	}
	entry := s.keys.findMember(parent, b[i:end], depth)
	if entry.isTransient {
		s.mayBeInvalidUnicode = true
	} else {
		predicted.update(entry)
	}
	i = s.skipSpace(b, end)
	if i >= len(b) || b[i] != ':' {
		return nil, ^i
	}
	return entry, i + 1
}

func (s *scanner) skipSpace(b []byte, i int) int {
	for ; i < len(b) && value.IsSpace(b[i]); i++ {
		if b[i] == '\n' || b[i] == '\r' {
			s.isMultiline = true
		}
	}
	return i
}

// shortStringEnd is [value.StringEnd] for the last bytes of an event.
func (s *scanner) shortStringEnd(b []byte, i int) int {
	if len(b) >= 8 && i < len(b) {
		// The shift discards the bytes before i. The zeros that it adds are stops, beyond the end.
		lastBytes := binary.LittleEndian.Uint64(b[len(b)-8:]) >> (8 * (i + 8 - len(b)))
		stop := i + bits.TrailingZeros64(value.ASCIIStops(lastBytes))>>3
		if stop < len(b) && b[stop] == '"' {
			return stop + 1
		}
	}
	for _, c := range b[i:] {
		s.mayBeInvalidUnicode = s.mayBeInvalidUnicode || c >= utf8.RuneSelf || c == '\\'
	}
	return value.StringEnd(b, i)
}

// recordValue records the value of entry, which lies from start to end.
func (s *scanner) recordValue(entry *keyEntry, b []byte, start, end int32) {
	if entry.concernsMask {
		s.recordSecret(entry, b, start, end)
	}
	if b[start] == 'n' {
		end = start
	}
	if entry.node == nil {
		return
	}
	if entry.node.isInList {
		if entry.node.isWatched {
			s.ListValues = append(s.ListValues, ListValue{entry.node.watchID, start, end})
		}
		return
	}
	location := &s.slots[entry.node.ID]
	if location.stamp == s.Stamp {
		s.hasRepeatedKey = true
	} else {
		s.Found = append(s.Found, entry.node)
	}
	*location = slot{start: start, end: end, stamp: s.Stamp}
}

// recordSecret records what masking needs to know about the value of entry, which lies from start to end.
func (s *scanner) recordSecret(entry *keyEntry, b []byte, start, end int32) {
	s.hasPairValue = s.hasPairValue || entry.isPairValue
	s.hasSecretInKey = s.hasSecretInKey || entry.keyHasSecret
	if b[start] == 'n' || !entry.secrecy.Hides(b[start:end]) {
		return
	}
	for len(s.secrets) > 0 && s.secrets[len(s.secrets)-1].start > start {
		s.secrets = s.secrets[:len(s.secrets)-1]
	}
	s.secrets = append(s.secrets, secretSpan{start: start, end: end})
}

// dropOverwritten removes the nodes that were found inside a value whose key occurred again.
func (s *scanner) dropOverwritten() {
	s.Found = slices.DeleteFunc(s.Found, func(n *Node) bool {
		for ancestor := n.Parent; ancestor != nil; ancestor = ancestor.Parent {
			if s.slots[n.ID].start < s.slots[ancestor.ID].start {
				s.slots[n.ID].stamp = 0
				return true
			}
		}
		return false
	})
}
