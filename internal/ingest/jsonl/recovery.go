package jsonl

import (
	"errors"
	"fmt"
	"io"

	"github.com/mantid-io/mantid/mql"
)

// rejectText skips and reports the invalid text at the cursor. That is one object if its end is certain. Otherwise it
// is the rest of the line and, if that starts an indented object, the object's other lines.
func (s *splitter) rejectText(cause error) {
	lineNumber, start := s.lineNumber, s.position
	_, second := s.skipBlanks(1)
	isObject := s.unread[0] == '{'
	startsIndentedObject := isObject && second == '\n'
	followsToken := start > s.lineStart+int64(s.indent)
	isInList := s.isInArray() || followsToken && !isObject

	var skipped objectScanner
	if isObject {
		s.scanWhile(skipped.addByte, func() bool { return !skipped.isClosed && !skipped.isMalformed })
	}
	if skipped.isClosed {
		_, next := s.skipBlanks(0)
		if s.isSeparator(next) {
			s.reject(lineNumber, cause)
			return
		}
		isInList = isInList || next == ','
	}
	var list listScanner
	if isObject || isInList {
		s.scanWhile(skipped.addByte, func() bool { return !skipped.hasAdjacentObjects })
	} else {
		s.scanWhile(list.addByte, list.isUndecided)
	}
	s.discardLine()
	if !s.hasByte(0) && !errors.Is(s.err, io.EOF) {
		return // the read error has cut the line short, and Read returns that
	}

	isGap := skipped.hasAdjacentObjects || isInList && skipped.hasLaterObject || list.hasSeveralObjects()
	if !startsIndentedObject {
		hasComma := s.popArraysOfLine(lineNumber) // their "]" may be among the skipped bytes
		isGap = isGap || hasComma && skipped.previous != ']'
	}
	switch skippedBytes := s.position - start; {
	case isGap || followsToken && !startsIndentedObject:
		cause = fmt.Errorf("%w; the line's last %d bytes are left out", cause, skippedBytes)
	case skippedBytes > mql.MaxEventBytes:
		cause = errLineTooLong
	}
	s.reject(lineNumber, cause)
	if isGap {
		s.recordGap(lineNumber)
	}
	if startsIndentedObject {
		s.discardMembers()
	}
}

// scanWhile moves the cursor over bytes of its line, and passes each to addByte.
func (s *splitter) scanWhile(addByte func(byte), shouldContinue func() bool) {
	for shouldContinue() && s.hasByte(0) && s.unread[0] != '\n' {
		addByte(s.unread[0])
		s.advance(1, 0)
	}
}

// discardMembers skips the rest of a bad indented object, or the objects nested in it would be read as events.
// The cursor is at the newline after its "{".
func (s *splitter) discardMembers() {
	for isFirst := true; s.hasByte(0); isFirst = false {
		offset, first := s.skipBlanks(1)
		isNested := offset-1 > s.indent
		switch {
		case isFirst && first != '"':
			return
		case !isNested && first == '}':
			s.advance(offset+1, 1)
			return
		case !isNested && first != '\n':
			return
		}
		s.advance(1, 1)
		s.discardLine()
	}
}

// objectScanner finds the end of an object whose quotes and brackets are well formed, although a token such as NaN is
// not. With a misplaced quote or bracket, an apparent end could be that of a nested object or of a later event.
type objectScanner struct {
	// isClosed and isMalformed exclude each other, and neither is cleared.
	isClosed, isMalformed bool
	// hasLaterObject is set by a "{" after the first byte, and hasAdjacentObjects by one that follows a "}" or
	// the end of the first object.
	// Quotes may be unbalanced, so hasLaterObject ignores them, and hasAdjacentObjects does once isMalformed is set.
	hasLaterObject, hasAdjacentObjects bool
	// previous is the last byte that was not blank.
	previous byte

	// closers is the stack of the expected "}" and "]".
	closers               []byte
	isInString, isEscaped bool
}

func (o *objectScanner) addByte(c byte) {
	if isBlank(c) {
		o.isEscaped = false
		return
	}
	if c == '{' && o.previous != 0 {
		o.hasLaterObject = true
		o.hasAdjacentObjects = o.hasAdjacentObjects || o.isClosed || o.previous == '}' && !o.isInWellFormedString()
	}
	if !o.isClosed && !o.isMalformed {
		o.isMalformed = !o.acceptByte(c)
	}
	o.previous = c
}

func (o *objectScanner) isInWellFormedString() bool { return o.isInString && !o.isMalformed }

// acceptByte updates the state, and reports whether c may follow the previous byte.
func (o *objectScanner) acceptByte(c byte) bool {
	const maxDepth = 1024
	depth := len(o.closers)
	switch {
	case o.isInString:
		o.isInString = o.isEscaped || c != '"'
		o.isEscaped = !o.isEscaped && c == '\\'
	case c == '}' || c == ']':
		if depth == 0 || o.closers[depth-1] != c {
			return false
		}
		o.closers, o.isClosed = o.closers[:depth-1], depth == 1
	case c == ':' || c == ',':
	case o.previous == '"' || o.previous == '}' || o.previous == ']':
		return false
	case c == '"':
		o.isInString = true
		return o.previous == '{' || o.previous == '[' || o.previous == ',' || o.previous == ':'
	case c == '{' || c == '[':
		if depth == maxDepth || depth > 0 && o.closers[depth-1] == '}' && o.previous != ':' {
			return false
		}
		o.closers = append(o.closers, c+('}'-'{')) // "]" is as far from "["
	}
	return true
}
