package jsonl

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql"
)

const byteOrderMark = '\ufeff'

var (
	errNotObject   = errors.New("event is not a JSON object")
	errUnfinished  = fmt.Errorf("%w: it ends too soon", errNotObject)
	errTooLong     = fmt.Errorf("the event is over the limit of %d bytes", mql.MaxEventBytes)
	errLineTooLong = fmt.Errorf("the line is over the limit of %d bytes", mql.MaxEventBytes)
	errOpenArray   = errors.New(`"[" starts an array that is never closed`)

	// Package mql accepts both.
	allowDuplicates  = jsontext.AllowDuplicateNames(true)
	allowInvalidUTF8 = jsontext.AllowInvalidUTF8(true)
)

// splitter cuts text into events. Each is visited as soon as it is complete, so an open array delays nothing.
type splitter struct {
	Reader
	buffer
	visit  func(event []byte) error
	counts Counts

	// lineStart is the position of the cursor's line, and indent the length of its leading blanks.
	lineStart int64
	indent    int
	// arrays is the stack of open arrays, outermost first.
	arrays []openArray
	// Before the position failedUntil, a value may not span lines. An attempt has already failed there, and
	// repeating it from each line would take quadratic time.
	failedUntil int64

	decoder jsontext.Decoder
	// decodedBytes is how much of the unread text the decoder has been given.
	decodedBytes int
	compacted    jsontext.Value
}

func newSplitter(r Reader, text io.Reader, visit func([]byte) error) *splitter {
	return &splitter{Reader: r, buffer: newBuffer(text), visit: visit}
}

// run returns nil at the end of the input, ErrStop from visit, or a read error.
func (s *splitter) run() error {
	for s.hasByte(0) {
		isEvent, err := s.readEventLine()
		if err == nil && !isEvent {
			err = s.readTokens()
		}
		if err != nil {
			return err
		}
	}
	if !errors.Is(s.err, io.EOF) {
		return s.err
	}
	for _, array := range s.arrays {
		s.rejectArray(array)
	}
	return nil
}

// readEventLine is the fast path, for a line that is one object. It consumes nothing if the line is anything else.
func (s *splitter) readEventLine() (isEvent bool, err error) {
	if s.unread[0] != '{' {
		return false, nil
	}
	line, complete := s.peekLine(0)
	end := len(line)
	for line[end-1] == '\n' || isBlank(line[end-1]) {
		end--
	}
	if line[end-1] == ',' && s.isInArray() {
		s.recordComma()
		end--
	}
	if !complete || line[end-1] != '}' {
		return false, nil
	}
	event := line[:end]
	err = s.visit(event)
	if err == nil {
		s.counts.Good++
		s.advance(len(line), 1)
		return true, nil
	}
	if !errors.Is(err, ErrStop) && !jsontext.Value(event).IsValid(allowDuplicates, allowInvalidUTF8) {
		return false, nil
	}
	err = s.countVisit(err)
	s.advance(len(line), 1)
	return true, err
}

// readTokens reads from the start of a line to the next newline that is outside every value.
func (s *splitter) readTokens() error {
	s.startLine()
	for s.hasByte(0) {
		switch c := s.unread[0]; {
		case c == '\n':
			s.advance(1, 1)
			return nil
		case isBlank(c):
			s.advance(1, 0)
		case c == ',' && s.isInArray():
			s.recordComma()
			s.advance(1, 0)
		case c == ']' && s.isInArray():
			s.popArray()
			s.advance(1, 0)
		case c == '[' && s.startsArray():
			s.pushArray()
			s.advance(1, 0)
		case c >= utf8.RuneSelf && s.skipUnicodeSpace():
		default:
			if err := s.readValue(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *splitter) startLine() {
	s.lineStart = s.position
	s.indent = 0
	for s.hasByte(s.indent) && (s.unread[s.indent] == ' ' || s.unread[s.indent] == '\t') {
		s.indent++
	}
}

// skipUnicodeSpace also skips a byte-order mark, which files joined with cat have at each joint.
func (s *splitter) skipUnicodeSpace() bool {
	for !utf8.FullRune(s.unread) {
		if !s.fill() {
			return false
		}
	}
	r, size := utf8.DecodeRune(s.unread)
	if r != byteOrderMark && !unicode.IsSpace(r) {
		return false
	}
	s.advance(size, 0)
	return true
}

// isSeparator reports whether c may follow an event.
func (s *splitter) isSeparator(c byte) bool {
	return c == '\n' || c == '{' || s.isInArray() && (c == ',' || c == ']')
}

// readValue visits the object at the cursor, or rejects what is there.
func (s *splitter) readValue() error {
	isObject := s.unread[0] == '{'
	if !isObject && !s.isInArray() {
		s.rejectText(errNotObject)
		return nil
	}
	length, err := s.measureValue()
	if err != nil {
		lastLineOffset := bytes.LastIndexByte(s.unread[:max(s.decodedBytes-1, 0)], '\n') + 1
		s.failedUntil = max(s.failedUntil, s.position+int64(lastLineOffset))
		s.rejectText(err)
		return nil
	}
	value := s.unread[:length]
	newlineCount := bytes.Count(value, []byte("\n"))
	if newlineCount > 0 {
		s.compacted = append(s.compacted[:0], value...)
		_ = s.compacted.Compact() // the decoder has validated it
		value = s.compacted
	}
	if isObject {
		err = s.countVisit(s.visit(value))
	} else {
		s.reject(s.lineNumber, errNotObject)
		if hasSeveralObjects(value) {
			s.recordGap(s.lineNumber)
		}
	}
	s.advance(length, newlineCount)
	return err
}

// countVisit counts the result of a visit of the event at the cursor. It returns only ErrStop.
func (s *splitter) countVisit(result error) error {
	if result != nil && !errors.Is(result, ErrStop) {
		s.reject(s.lineNumber, result)
		return nil
	}
	s.counts.Good++
	return result
}

func (s *splitter) reject(lineNumber int, cause error) {
	s.counts.Bad++
	if s.Reject != nil {
		s.Reject(cause)
	}
	if s.counts.Bad <= maxReports {
		s.Notice(fmt.Sprintf("%s, line %d: %v", s.Name, lineNumber, cause))
	}
}

func (s *splitter) recordGap(lineNumber int) {
	if s.ReportGap != nil {
		s.ReportGap(fmt.Errorf("%s, line %d: invalid JSON hides an unknown number of events", s.Name, lineNumber))
	}
}
