package inspect

import (
	"iter"

	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Raw is one JSON value that a [Reader] has checked. Null is nil.
type Raw []byte

// Reader validates JSON objects without allocating. It belongs to one goroutine.
type Reader struct{ event scan.Event }

// NewReader returns a reader, which masks nothing.
func NewReader() *Reader {
	tree := scan.NewTree()
	tree.Freeze()
	return &Reader{scan.NewEvent(tree, nil)}
}

// Object checks that data, which must be under 2 GiB, is one JSON object. It returns data without surrounding space.
func (r *Reader) Object(data []byte) (Raw, error) {
	object, err := r.event.Validate(data)
	return Raw(object), err
}

// IsList reports whether v is a list.
func (v Raw) IsList() bool { return value.Value(v).Kind() == value.List }

// Members yields an object's keys, in their quotes, and values; or a list's
// elements, with nil keys. Any other value has none.
func (v Raw) Members() iter.Seq2[Raw, Raw] {
	return func(yield func(key, member Raw) bool) {
		if value.Value(v).Kind() < value.List {
			return
		}
		for c := value.Value(v).Children(); c.Next(); {
			if !yield(Raw(c.Key), Raw(c.Value)) {
				return
			}
		}
	}
}

// Text returns a string's characters, as part of v or of *buf. Any other value has none.
func (v Raw) Text(buf *[]byte) []byte {
	if value.Value(v).Kind() != value.String {
		return nil
	}
	return value.Value(v).Unquote(buf)
}
