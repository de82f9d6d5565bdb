package scan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sort"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// MaxEventBytes bounds an event.
const MaxEventBytes = 1 << 20

// Event is the current event of one goroutine: its bytes, the locations of a tree's nodes in them, and the buffers that
// are reused for the next event.
type Event struct {
	scanner
	root   *Node
	finder mask.Finder
	// isUnchecked is set while the event may contain secrets that the scanner does not find. See lazymask.go.
	isUnchecked bool
	// scanned is the event before masking, which scanner.texts refers to.
	scanned []byte
	// recordTextsUntil is the stamp up to which the scanner records strings.
	recordTextsUntil uint64

	compacted, masked, textMasked, unquoted []byte
}

// NewEvent returns an event that locates the nodes of t, which must be frozen, and masks by rules, which may be nil.
func NewEvent(t *Tree, rules *mask.Rules) Event {
	return Event{
		scanner: scanner{keys: newKeyCache(t.Root, rules), slots: make([]slot, len(t.Nodes))},
		root:    t.Root,
		finder:  mask.NewFinder(rules),
	}
}

// Validate checks that data, which must be under 2 GiB, is one JSON object. It returns the object without the white
// space around it, and otherwise unchanged. Until the next Load, there is no current event.
func (e *Event) Validate(data []byte) (value.Value, error) {
	if err := e.scan(data); err != nil {
		return nil, err
	}
	return e.Data, nil
}

// Load makes data the current event. e.Data is then data on one line, as valid Unicode, with the values of secret keys
// masked.
func (e *Event) Load(data []byte) error {
	if len(data) > MaxEventBytes {
		return fmt.Errorf("event is %d bytes, over the limit of %d", len(data), MaxEventBytes)
	}
	e.recordsTexts = e.Stamp < e.recordTextsUntil
	if err := e.scan(data); err != nil {
		return err
	}
	if e.mayBeInvalidUnicode && !value.HasValidUnicode(e.Data) {
		return e.Load(value.ReplaceInvalidUnicode(e.Data))
	}
	if e.isMultiline {
		buf := bytes.NewBuffer(e.compacted[:0])
		if err := json.Compact(buf, e.Data); err != nil {
			return err
		}
		e.compacted = buf.Bytes()
		if err := e.scan(e.compacted); err != nil {
			return err
		}
	}
	e.scanned = e.Data
	if len(e.secrets) > 0 {
		e.maskSecretKeys()
	}
	e.isUnchecked = e.keys.rules.HasRules()
	return nil
}

// maskSecretKeys copies the event with the value of each secret key replaced, and adjusts the recorded locations.
func (e *Event) maskSecretKeys() {
	out, copied := e.masked[:0], int32(0)
	for i, secret := range e.secrets {
		out, copied = append(append(out, e.Data[copied:secret.start]...), mask.MaskedJSON...), secret.end
		e.secrets[i].shift = int32(len(out)) - secret.end
	}
	out = append(out, e.Data[copied:]...)
	e.masked, e.Data = out, out
	for _, n := range e.Found {
		s := &e.slots[n.ID]
		s.start, s.end = e.shiftOffset(s.start), e.shiftOffset(s.end)
	}
	for i := range e.ListValues {
		v := &e.ListValues[i]
		v.Start, v.End = e.shiftOffset(v.Start), e.shiftOffset(v.End)
	}
	e.slots[0].end = int32(len(e.Data))
}

// shiftOffset converts an offset outside every secret to the same byte's offset after masking.
func (e *Event) shiftOffset(offset int32) int32 {
	after := sort.Search(len(e.secrets), func(i int) bool { return e.secrets[i].end > offset })
	if after == 0 {
		return offset
	}
	return offset + e.secrets[after-1].shift
}

// Get returns the value of n, masked. It is valid until the next Load.
func (e *Event) Get(n *Node) value.Value {
	s := &e.slots[n.ID]
	if s.stamp == e.Stamp && (s.isChecked || !e.isUnchecked) && s.start != s.end {
		return e.Data[s.start:s.end]
	}
	if e.isUnchecked {
		e.check(n)
	}
	return e.GetUnchecked(n)
}

// Whole returns the event with every secret masked.
func (e *Event) Whole() value.Value { return e.Get(e.root) }

// GetUnchecked is Get for a value that neither leaves the process nor decides a match. It may contain a secret.
func (e *Event) GetUnchecked(n *Node) value.Value {
	s := &e.slots[n.ID]
	if s.stamp != e.Stamp {
		if !n.isBelowIndex {
			return nil
		}
		e.resolveInList(n)
	}
	if s.start == s.end {
		return nil
	}
	return e.Data[s.start:s.end]
}

// GetFound is GetUnchecked for a node of e.Found. For null it returns an empty value.
func (e *Event) GetFound(n *Node) value.Value {
	s := &e.slots[n.ID]
	return e.Data[s.start:s.end]
}

// resolveInList fills the slot of a node that may be inside a list.
func (e *Event) resolveInList(n *Node) {
	s := fieldpath.Step{Key: n.Key, Index: n.index}
	if n.IsIndex {
		s.Kind = fieldpath.IndexStep
	}
	found := slot{stamp: e.Stamp}
	if v := fieldpath.Child(e.Get(n.Parent), s, &e.unquoted); v != nil {
		found.start = int32(cap(e.Data) - cap(v))
		found.end = found.start + int32(len(v))
	}
	e.slots[n.ID] = found
}
