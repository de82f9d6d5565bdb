package mask

import "bytes"

// This file recognizes a secret's name that names nothing: a field's value, a path segment or a column header.

// columnWords are the words of common column names. None is a likely password.
var columnWords = newWordSet(`user username email mail name first last full id uid role group status state type method
	path url host port ip address phone time timestamp date created updated expires at token salt hash scope description
	login account`)

// findMaxSecrecy returns the highest secrecy that the context of the name allows for the value at index start.
func (a *assignment) findMaxSecrecy(start int) Secrecy {
	before, rest := a.text[:a.nameStart], a.text[start:min(len(a.text), start+maxNameBytes)]
	if a.isTab() {
		label := before
		if a.isNameQuoted {
			label = bytes.TrimRight(before, `"'`)
		}
		isValue := hasSuffixFold(label, "=")
		switch {
		case (isValue || hasSuffixFold(label, ":")) && beginsWithField(rest), a.isInHeaderRow(rest):
			return NeverSecret
		case isValue && !resemblesPassword(cutToken(rest)), endsWithPathSeparator(before, a.name()):
			return secretIfPasswordLike
		}
	}
	isLabel := a.mayBeLabel() || hasPrefix(a.text[a.separator:], "=>")
	if isLabel && hasSuffixFold(before, "/") && (endsWithRequestPath(before) || !a.isColon() && isStatusCode(rest)) {
		return secretIfPasswordLike
	}
	return alwaysSecret
}

// isInHeaderRow reports whether rest begins with a column name, in a row of at least three tab-separated cells.
func (a *assignment) isInHeaderRow(rest []byte) bool {
	cellEnd := bytes.IndexAny(rest, "\t\r\n\\")
	if cellEnd < 0 {
		cellEnd = len(rest)
	}
	before := a.text[:a.nameStart]
	hasThirdCell := hasSuffixFold(before, "\t") || hasSuffixFold(before, `\`) && hasPrefix(a.name(), "t") ||
		hasPrefix(rest[cellEnd:], "\t") || hasPrefix(rest[cellEnd:], `\t`)
	return hasThirdCell && columnWords.containsAllWords(rest[:cellEnd], "_- ")
}

// endsWithPathSeparator reports whether name is part of a path. A backslash before "n" or "t" is an escape.
func endsWithPathSeparator(before, name []byte) bool {
	return hasSuffixFold(before, "/") || hasSuffixFold(before, `\`) && name[0] != 'n' && name[0] != 't'
}

// endsWithRequestPath reports whether before ends as "POST /login/" does.
func endsWithRequestPath(before []byte) bool {
	before = before[max(0, len(before)-maxTagBytes):]
	methodEnd := max(0, bytes.LastIndexAny(before, " \t"))
	method := before[findNameStart(before, methodEnd):methodEnd]
	return equalsAnyFold(method, "get", "head", "post", "put", "patch", "delete", "options") && isUpper(method[1])
}

// isStatusCode reports whether the first word of text has three digits, as an HTTP status code does.
func isStatusCode(text []byte) bool {
	word := cutToken(text)
	return len(word) == len("500") && isNumeral(word)
}
