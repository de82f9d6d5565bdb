package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"strconv"
	"sync"
	"unicode/utf8"
)

// RowMetadata says which window a row is of, and whether it is complete. It travels beside the row, inside a job
// and between jobs. For other readers it is also written as the top-level members "@window" and "@partial". The zero
// value says nothing.
type RowMetadata struct {
	Window  Span
	Partial bool
	// Marker is set for a row that is not a result, and only says that its window is partial. A marker with a zero
	// Window replaces partial rows that have no time window, such as those of count windows.
	Marker bool
}

// MarkerMetadata returns the metadata of a window's marker.
func MarkerMetadata(window Span) RowMetadata {
	return RowMetadata{Window: window, Partial: true, Marker: true}
}

// AppendMarker appends the row that says only that a window is partial.
func AppendMarker(dst []byte, window Span) []byte {
	return AppendRow(dst, []byte("{}"), MarkerMetadata(window))
}

// AppendRow appends a JSON object as valid UTF-8, with metadata as its last members. The object's own top-level
// "@window" and "@partial" are data: they stay, unless metadata has a member of that name.
func AppendRow(dst, object []byte, metadata RowMetadata) []byte {
	object = ToValidUTF8(object)
	hasWindow := metadata.Window != Span{}
	start := len(dst)
	dst = append(dst, '{')
	mayCollide := (hasWindow || metadata.Partial) && mayHaveMetadata(object)
	isCopied := mayCollide && readMembers(object, func(name, value []byte) {
		isReplaced := hasWindow && string(name) == windowName || metadata.Partial && string(name) == partialName
		if !isReplaced {
			dst = append(append(append(appendSeparator(dst), name...), ':'), value...)
		}
	})
	if !isCopied {
		dst = append(dst[:start], bytes.TrimRight(object[:len(object)-1], " \t")...)
	}
	if hasWindow {
		dst = append(appendSeparator(dst), windowName+`:{"start":`...)
		dst = append(strconv.AppendInt(dst, metadata.Window.From, 10), `,"end":`...)
		dst = append(strconv.AppendInt(dst, metadata.Window.To, 10), '}')
	}
	if metadata.Partial {
		dst = append(appendSeparator(dst), partialName+":true"...)
	}
	return append(dst, '}')
}

// In a batch to a consumer, an event's handles are replaced by its row tags. There are none for zero metadata, and
// otherwise three: these flags, the window's start and its end.
const (
	partialFlag Handle = 1 << iota
	markerFlag
)

// AddRow appends a job's row, or with zero metadata an event, to a batch for a consumer.
func (w *BatchWriter) AddRow(metadata RowMetadata, row []byte) {
	if metadata == (RowMetadata{}) {
		w.Add(nil, row)
		return
	}
	var flags Handle
	if metadata.Partial {
		flags |= partialFlag
	}
	if metadata.Marker {
		flags |= markerFlag
	}
	w.Add([]Handle{flags, Handle(metadata.Window.From), Handle(metadata.Window.To)}, row)
}

// DecodeRowTags returns the metadata that [BatchWriter.AddRow] wrote in place of a row's handles.
func DecodeRowTags(tags []Handle) RowMetadata {
	if len(tags) < 3 {
		return RowMetadata{}
	}
	return RowMetadata{
		Window:  Span{From: int64(tags[1]), To: int64(tags[2])},
		Partial: tags[0]&partialFlag != 0, Marker: tags[0]&markerFlag != 0,
	}
}

// InferRowMetadata returns the metadata of a row from a worker that sends no tags. Such a worker adds no top-level flag
// to a row that has a nested one, so a flag at any depth counts.
func InferRowMetadata(row []byte) RowMetadata {
	metadata := ReadRowMetadata(row)
	metadata.Marker = metadata.Marker && metadata.Window != Span{} // such a worker sends no other marker
	metadata.Partial = metadata.Partial || bytes.Contains(row, []byte(partialName+":true"))
	return metadata
}

// ReadRowMetadata returns what the top-level members of a row say, as a sink's reader sees it.
func ReadRowMetadata(row []byte) (metadata RowMetadata) {
	memberCount := 0
	if !mayHaveMetadata(row) || !readMembers(row, func(name, value []byte) {
		metadata.readMember(name, value)
		if string(name) != idName {
			memberCount++
		}
	}) {
		return RowMetadata{}
	}
	hasWindow := metadata.Window != Span{}
	metadata.Marker = metadata.Partial && (memberCount == 1 || memberCount == 2 && hasWindow)
	return metadata
}

// IsMarker reports whether a row, as a sink's reader sees it, is a marker. It parses no ordinary row.
func IsMarker(row []byte) bool {
	startsWithMetadata := bytes.HasPrefix(row, []byte("{"+windowName)) || bytes.HasPrefix(row, []byte("{"+partialName))
	return startsWithMetadata && ReadRowMetadata(row).Marker
}

const windowName, partialName, idName = `"@window"`, `"@partial"`, `"@id"`

func mayHaveMetadata(object []byte) bool { return bytes.Contains(object, []byte(`"@`)) }

// readMember accepts a window only in the form that [AppendRow] writes, since an event may have any other.
func (m *RowMetadata) readMember(name, value []byte) {
	switch string(name) {
	case partialName:
		m.Partial = m.Partial || string(value) == "true"
	case windowName:
		bounds := bytes.TrimSuffix(bytes.TrimPrefix(value, []byte(`{"start":`)), []byte("}"))
		startText, endText, _ := bytes.Cut(bounds, []byte(`,"end":`))
		start, startErr := strconv.ParseInt(string(startText), 10, 64)
		end, endErr := strconv.ParseInt(string(endText), 10, 64)
		if startErr == nil && endErr == nil {
			m.Window = Span{From: start, To: end}
		}
	}
}

// HasMember reports whether a JSON object has a top-level member with a name, which is given in its quotes.
func HasMember(object []byte, quotedName string) (found bool) {
	if bytes.Contains(object, []byte(quotedName)) {
		readMembers(object, func(name, _ []byte) { found = found || string(name) == quotedName })
	}
	return found
}

type memberReader struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
	name    []byte
}

var memberReaders = sync.Pool{New: func() any { return new(memberReader) }}

// readMembers visits the top-level members of object, and reports whether it is a JSON object. Names are in their
// quotes. Both arguments are valid during the call.
func readMembers(object []byte, visit func(name, value []byte)) bool {
	r := memberReaders.Get().(*memberReader)
	defer memberReaders.Put(r)
	r.input = *bytes.NewBuffer(object)
	r.decoder.Reset(&r.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if token, err := r.decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return false
	}
	for r.decoder.PeekKind() != '}' {
		name, err := r.decoder.ReadValue()
		if err != nil {
			return false
		}
		r.name = append(r.name[:0], name...) // the next read invalidates name
		value, err := r.decoder.ReadValue()
		if err != nil {
			return false
		}
		visit(r.name, value)
	}
	return true
}

// appendSeparator prepares for one more member of the unclosed object that dst ends with.
func appendSeparator(dst []byte) []byte {
	if dst[len(dst)-1] == '{' {
		return dst
	}
	return append(dst, ',')
}

// AppendMembers adds members to the JSON object that object ends with.
func AppendMembers(object, members []byte) []byte {
	object = bytes.TrimRight(object[:len(object)-1], " \t")
	return append(append(appendSeparator(object), members...), '}')
}

// ToValidUTF8 returns text itself if it is valid, and otherwise a copy with U+FFFD for each invalid byte.
func ToValidUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.Map(func(r rune) rune { return r }, text)
}
