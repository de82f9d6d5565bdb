package jsonl

import (
	"bytes"
	"io"

	"github.com/mantid-io/mantid/mql"
)

// maxLookahead holds the largest event and its line ending.
const maxLookahead = mql.MaxEventBytes + len(",\r\n")

// buffer is a cursor over text, with bounded lookahead. Offsets are relative to the cursor.
type buffer struct {
	source io.Reader
	// unread is the text from the cursor on. It is a slice of storage, and fill may move it.
	unread, storage []byte
	// err is why source has no more text.
	err error
	// position is the number of bytes before the cursor, and lineNumber is the cursor's line, from 1.
	position   int64
	lineNumber int
}

func newBuffer(source io.Reader) buffer {
	storage := make([]byte, 2*maxLookahead)
	return buffer{source: source, unread: storage[:0], storage: storage, lineNumber: 1}
}

// fill reads more text, and may block. It returns false at the end of the input or of the lookahead.
func (b *buffer) fill() bool {
	if b.err != nil || len(b.unread) >= maxLookahead {
		return false
	}
	// A short remainder is cheap to move, and keeps the text in the processor's cache.
	if len(b.unread) == cap(b.unread) || len(b.unread) < 1024 {
		b.unread = b.storage[:copy(b.storage, b.unread)]
	}
	var n int
	n, b.err = b.source.Read(b.unread[len(b.unread):cap(b.unread)])
	b.unread = b.unread[:len(b.unread)+n]
	return n > 0 || b.err == nil
}

// hasByte waits for the byte at offset, and reports whether there is one.
func (b *buffer) hasByte(offset int) bool {
	for offset >= len(b.unread) {
		if !b.fill() {
			return false
		}
	}
	return true
}

// peekLine returns the text from offset to its line's end, with the newline. If the line runs past the lookahead or
// into a read error, complete is false.
func (b *buffer) peekLine(offset int) (line []byte, complete bool) {
	for searched := offset; ; {
		if i := bytes.IndexByte(b.unread[searched:], '\n'); i >= 0 {
			return b.unread[offset : searched+i+1], true
		}
		searched = len(b.unread)
		if !b.fill() {
			return b.unread[offset:], b.err == io.EOF //nolint:errorlint // readers return it unwrapped
		}
	}
}

// skipBlanks returns the offset of the first byte from offset on that is no blank within a line, and that byte. The
// end of the text counts as a newline.
func (b *buffer) skipBlanks(offset int) (int, byte) {
	for ; b.hasByte(offset); offset++ {
		if c := b.unread[offset]; !isBlank(c) {
			return offset, c
		}
	}
	return offset, '\n'
}

// isBlank includes NUL, which fills a log that was truncated under its writer, and RFC 7464's record separator.
func isBlank(c byte) bool {
	return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == 0 || c == '\v' || c == '\f' || c == 0x1e)
}

// advance moves the cursor over byteCount bytes, of which newlineCount are newlines.
func (b *buffer) advance(byteCount, newlineCount int) {
	b.unread = b.unread[byteCount:]
	b.position += int64(byteCount)
	b.lineNumber += newlineCount
}

// discardLine moves the cursor to the newline that ends its line, however long that is.
func (b *buffer) discardLine() {
	for b.hasByte(0) {
		if i := bytes.IndexByte(b.unread, '\n'); i >= 0 {
			b.advance(i, 0)
			return
		}
		b.advance(len(b.unread), 0)
	}
}
