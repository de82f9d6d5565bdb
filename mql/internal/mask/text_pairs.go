package mask

import (
	"bytes"
	"strings"
)

// This file finds the name that belongs to a "value" field in a text, among the other fields of its line or of its
// YAML mapping.

// maxSiblingPassCount bounds the bytes that the searches of one text read, as a multiple of its length. Past it, every
// "value" field is masked. A search normally ends at the next "value" field, so that ordinary text stays far below it.
const maxSiblingPassCount = 32

// siblings summarizes the fields on one side of a "value" field, which are added from the nearest to the farthest.
type siblings struct {
	// hasSecretName is set if a field names a secret, and no other "value" field is nearer.
	hasSecretName bool
	hasValue      bool
	// isFarthestName is set if the farthest field that is a name or a value is a name.
	isFarthestName bool
}

func (s *textScanner) addSibling(side *siblings, key, content []byte) {
	switch {
	case equalsAnyFold(key, "value"):
		side.hasValue, side.isFarthestName = true, false
	case equalsAnyFold(key, "name", "key"):
		side.isFarthestName = true
		isName := len(content) > 0 && findNameStart(content, len(content)) == 0
		side.hasSecretName = side.hasSecretName || !side.hasValue && isName && s.isCertainName(content)
	}
}

// isComplete reports whether no farther field on this side can change the result. Only if needsOrder is set does it
// matter whether names precede their values.
func (side *siblings) isComplete(needsOrder bool) bool {
	return side.hasValue && (side.hasSecretName || !needsOrder)
}

// hasSecretPair reports whether a "value" field is followed by the name of a secret and then by another "value" field.
func (side *siblings) hasSecretPair() bool { return side.hasSecretName && side.hasValue }

// hasSecretSibling reports whether another field of the line or the mapping of the "value" field a names a secret.
func (s *textScanner) hasSecretSibling(a *assignment) bool {
	if s.siblingBytes > maxSiblingPassCount*len(a.text) {
		return true
	}
	before, after := a.text[:a.nameStart], a.text[a.nameStart:]
	previous, next := s.readLineSiblings(before, after)
	if previous == (siblings{}) && next == (siblings{}) && a.isColon() && a.beginsLine() {
		previous, next = s.readYAMLSiblings(before, after)
	}
	// In "name=a value=1 name=b value=2", the name after the first value belongs to the second.
	return previous.hasSecretName || next.hasSecretName && (!previous.isFarthestName || !next.hasValue)
}

// readLineSiblings reads the fields with which before ends, and those that follow the first field of after.
func (s *textScanner) readLineSiblings(before, after []byte) (previous, next siblings) {
	unreadBytes := len(before) + len(after)
	var content []byte
	key, _, after := cutField(after)
	for key != nil && !next.isComplete(false) {
		key, content, after = cutField(after)
		s.addSibling(&next, key, content)
	}
	for hasField := true; hasField && !previous.isComplete(next.hasSecretPair()); hasField = key != nil {
		key, content, before = cutLastField(before)
		s.addSibling(&previous, key, content)
	}
	s.siblingBytes += unreadBytes - len(before) - len(after)
	return previous, next
}

// cutField splits off the key=content or key: "content" with which text begins. If there is none, key is nil. rest is
// the text that was not read.
func cutField(text []byte) (key, content, rest []byte) {
	text = bytes.TrimLeft(text, " \t,&")
	keyEnd := 0
	for keyEnd < len(text) && isNameByte(text[keyEnd]) {
		keyEnd++
	}
	key, rest = text[:keyEnd], text[skipBlanks(text, keyEnd):]
	if !hasPrefix(rest, "=") && !hasPrefix(rest, ":") {
		return nil, nil, rest
	}
	rest = rest[skipBlanks(rest, 1):]
	if len(rest) > 0 && isQuote(rest[0]) {
		end := findClosingQuote(rest, 0, 0)
		return key, rest[1:end], rest[min(len(rest), end+1):]
	}
	content = cutToken(rest)
	return key, content, rest[len(content):]
}

// cutLastField is cutField for the field with which text ends.
func cutLastField(text []byte) (key, content, rest []byte) {
	text = bytes.TrimRight(text, " \t,&")
	if len(text) == 0 {
		return nil, nil, nil
	}
	start, last := len(text), len(text)-1
	if isQuote(text[last]) {
		start = bytes.LastIndexByte(text[:last], text[last])
		content = text[start+1 : last]
	} else {
		for start > 0 && text[start-1] > ' ' && strings.IndexByte(",&{}", text[start-1]) < 0 {
			start--
		}
		start += bytes.IndexAny(text[start:], "=:") + 1
		content = text[start:]
	}
	label := bytes.TrimRight(text[:max(0, start)], " ")
	if !hasSuffixFold(label, "=") && !hasSuffixFold(label, ":") {
		return nil, nil, label
	}
	label = bytes.TrimRight(label[:len(label)-1], " ")
	keyStart := findNameStart(label, len(label))
	return label[keyStart:], content, label[:keyStart]
}

// readYAMLSiblings reads the other fields of the mapping that has a key at the start of after. before precedes it.
func (s *textScanner) readYAMLSiblings(before, after []byte) (previous, next siblings) {
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	keyColumn := len(before) - lineStart
	_, rest, _ := bytes.Cut(after, []byte("\n"))
	s.siblingBytes += keyColumn + len(after) - len(rest)
	for text := range bytes.Lines(rest) {
		s.siblingBytes += len(text)
		line := parseYAMLLine(text)
		if line.isEmpty || line.column > keyColumn {
			continue
		}
		if line.column < keyColumn || line.beginsItem || next.isComplete(false) {
			break
		}
		s.addSibling(&next, line.key, line.content)
	}
	isFirstKey := parseYAMLLine(before[lineStart:]).beginsItem
	for !isFirstKey && lineStart > 0 && !previous.isComplete(next.hasSecretPair()) {
		before = before[:lineStart-1]
		lineStart = bytes.LastIndexByte(before, '\n') + 1
		s.siblingBytes += len(before) - lineStart + 1
		line := parseYAMLLine(before[lineStart:])
		if line.isEmpty || line.column > keyColumn {
			continue
		}
		if line.column < keyColumn {
			break
		}
		s.addSibling(&previous, line.key, line.content)
		isFirstKey = line.beginsItem
	}
	return previous, next
}

// yamlLine is one line of a block mapping.
type yamlLine struct {
	key, content []byte
	// column is the index of key in the line.
	column int
	// beginsItem is set if a "-" precedes key. isEmpty is set for a blank line or a comment.
	beginsItem, isEmpty bool
}

func parseYAMLLine(text []byte) yamlLine {
	field := bytes.TrimLeft(text, " \t-")
	line := yamlLine{column: len(text) - len(field)}
	line.key, line.content, _ = cutField(field)
	line.beginsItem = bytes.IndexByte(text[:line.column], '-') >= 0
	line.isEmpty = !line.beginsItem && (len(bytes.TrimSpace(field)) == 0 || field[0] == '#')
	return line
}
