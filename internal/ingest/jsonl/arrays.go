package jsonl

import (
	"slices"
	"strings"
)

// maxArrayDepth bounds the stack of open arrays, which every stray "[" of a pipe would otherwise grow.
const maxArrayDepth = 16

// openArray is an array of events whose "]" has not been read.
type openArray struct {
	lineNumber int
	// hasComma tells an array that lacks its end from a stray "[" among JSON lines.
	hasComma bool
}

func (s *splitter) isInArray() bool { return len(s.arrays) > 0 }

func (s *splitter) recordComma() { s.arrays[len(s.arrays)-1].hasComma = true }

// startsArray tells an array of events, or of such arrays, from text such as "[INFO] ready" or "[1,2]".
func (s *splitter) startsArray() bool {
	offset, next := s.skipBlanks(1)
	for depth := 1; next == '[' && depth < maxArrayDepth; depth++ {
		offset, next = s.skipBlanks(offset + 1)
	}
	return next == '{' || next == ']' || next == '\n'
}

func (s *splitter) pushArray() {
	if len(s.arrays) == maxArrayDepth {
		s.rejectArray(s.arrays[0])
		s.arrays = slices.Delete(s.arrays, 0, 1)
	}
	s.arrays = append(s.arrays, openArray{lineNumber: s.lineNumber})
}

func (s *splitter) popArray() openArray {
	array := s.arrays[len(s.arrays)-1]
	s.arrays = s.arrays[:len(s.arrays)-1]
	return array
}

// popArraysOfLine removes the open arrays that start on a line, and reports whether any has a comma.
func (s *splitter) popArraysOfLine(lineNumber int) (hasComma bool) {
	for s.isInArray() && s.arrays[len(s.arrays)-1].lineNumber == lineNumber {
		hasComma = s.popArray().hasComma || hasComma
	}
	return hasComma
}

func (s *splitter) rejectArray(array openArray) {
	s.reject(array.lineNumber, errOpenArray)
	if array.hasComma {
		s.recordGap(array.lineNumber)
	}
}

// listScanner counts the objects that are list elements in text that does not start with one, such as [null,{},{}].
// It ignores objects nested in others, and those after plain text, such as the payload of a log message.
type listScanner struct {
	objectCount             int
	arrayDepth, objectDepth int
	isInString, isEscaped   bool
	isPlainText             bool
	// previous is the last byte that was not blank.
	previous byte
}

func (l *listScanner) hasSeveralObjects() bool { return l.objectCount > 1 }

func (l *listScanner) isUndecided() bool { return !l.isPlainText && !l.hasSeveralObjects() }

func (l *listScanner) addByte(c byte) {
	const scalarBytes = "0123456789+-.null true false"
	switch {
	case l.isInString:
		l.isInString = l.isEscaped || c != '"'
		l.isEscaped = !l.isEscaped && c == '\\'
	case isBlank(c) || c == '\n':
		return
	case c == '"':
		l.isInString = true
	case c == '{':
		if l.objectDepth == 0 && (l.previous == '[' || l.previous == ',') {
			l.objectCount++
		}
		l.objectDepth++
	case c == '}':
		l.objectDepth = max(l.objectDepth-1, 0)
	case c == '[':
		l.arrayDepth++
	case c == ']':
		l.arrayDepth = max(l.arrayDepth-1, 0)
	case c != ',' && l.arrayDepth == 0 && l.objectDepth == 0:
		l.isPlainText = l.isPlainText || strings.IndexByte(scalarBytes, c) < 0
	}
	l.previous = c
}

// hasSeveralObjects reports whether a valid JSON value that is no object has several as elements, at any depth.
func hasSeveralObjects(value []byte) bool {
	var list listScanner
	for _, c := range value {
		list.addByte(c)
	}
	return list.hasSeveralObjects()
}
