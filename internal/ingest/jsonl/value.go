package jsonl

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql"
)

// measureValue returns the length of the JSON value at the cursor. Only a separator may follow it on its line.
func (s *splitter) measureValue() (int, error) {
	s.decodedBytes = 0
	s.decoder.Reset((*valueSource)(s), allowDuplicates, allowInvalidUTF8)
	value, err := s.decoder.ReadValue()
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case len(value) > mql.MaxEventBytes || err != nil && s.decodedBytes >= maxLookahead:
		return 0, errTooLong
	case errors.Is(err, io.ErrUnexpectedEOF):
		return 0, errUnfinished
	case isSyntax:
		return 0, s.describeSyntaxError(int(syntax.ByteOffset))
	case err != nil:
		return 0, err
	}
	offset, next := s.skipBlanks(len(value))
	if s.isSeparator(next) {
		return len(value), nil
	}
	return 0, s.describeSyntaxError(offset)
}

func (s *splitter) describeSyntaxError(offset int) error {
	before := s.unread[:min(offset, len(s.unread)-1)]
	unexpected, _ := utf8.DecodeRune(s.unread[len(before):])
	newlineCount := bytes.Count(before, []byte("\n"))
	if newlineCount == 0 {
		column := s.position - s.lineStart + int64(len(before)) + 1
		return fmt.Errorf("%w: unexpected %q at byte %d", errNotObject, string(unexpected), column)
	}
	return fmt.Errorf("%w: unexpected %q on line %d", errNotObject, string(unexpected), s.lineNumber+newlineCount)
}

// maxChunkBytes bounds what the decoder copies beyond the end of a value.
const maxChunkBytes = 512

// valueSource gives the decoder the unread text without consuming it, and never more than one line at a time.
type valueSource splitter

func (v *valueSource) Read(p []byte) (int, error) {
	offset := v.decodedBytes
	if offset > 0 && v.unread[offset-1] == '\n' && !v.mayContinueAt(offset) || !v.hasByte(offset) {
		return 0, io.EOF
	}
	chunk := v.unread[offset:min(len(v.unread), offset+maxChunkBytes)]
	if i := bytes.IndexByte(chunk, '\n'); i >= 0 {
		chunk = chunk[:i+1]
	}
	n := copy(p, chunk)
	v.decodedBytes += n
	return n, nil
}

// mayContinueAt reports whether the unfinished value at the cursor may include the line that starts at offset.
func (v *valueSource) mayContinueAt(offset int) bool {
	if v.position < v.failedUntil || v.unread[0] != '{' {
		return false
	}
	if !v.Live {
		return true
	}
	start, first := v.skipBlanks(offset)
	if first != '{' || start-offset > v.indent {
		return true
	}
	line, _ := v.peekLine(start)
	return !jsontext.Value(line).IsValid(allowDuplicates, allowInvalidUTF8)
}
