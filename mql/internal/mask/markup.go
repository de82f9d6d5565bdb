package mask

import (
	"bytes"
	"cmp"
)

// This file finds the secrets in XML elements, the parts of a form, and YAML blocks.

// maxTagBytes bounds the search for the start of a tag.
const maxTagBytes = 256

// findElementText finds the value in <password>value</password> or <entry key="password">value</entry>. The opening tag
// ends at index i.
func (s *textScanner) findElementText(text []byte, i int) (start, end int) {
	tag := text[max(0, i-maxTagBytes):i]
	open := bytes.LastIndexAny(tag, "<>")
	if open < 0 || tag[open] != '<' {
		return 0, 0
	}
	secrecy := s.classifyTag(tag[:open], tag[open+1:])
	if secrecy == NeverSecret || secrecy <= SecretIfText && !hidesElementText(secrecy, text[i+1:]) {
		return 0, 0
	}
	if !s.lacksClosingTag {
		if length := bytes.Index(text[i+1:], []byte("</")); length >= 0 {
			return i + 1, i + 1 + length
		}
		s.lacksClosingTag = true
	}
	if i+1 < len(text) && text[i+1] != ' ' {
		return findValue(text, i+1, nil) // the text was truncated
	}
	return 0, 0
}

// findEscapedElementText finds the value in &lt;password&gt;value&lt;/password&gt;. The first "&gt;" is at index i.
func (s *textScanner) findEscapedElementText(text []byte, i int) (start, end int) {
	nameStart := findNameStart(text, i)
	if !hasPrefix(text[i:], "&gt;") || !hasSuffixFold(text[:nameStart], "&lt;") || !s.isCertainName(text[nameStart:i]) {
		return 0, 0
	}
	start = i + len("&gt;")
	content, _, _ := bytes.Cut(text[start:], []byte("&lt;/"))
	return start, start + len(content)
}

// hidesElementText reports whether content, which follows an opening tag, begins with a secret and a closing tag.
func hidesElementText(secrecy Secrecy, content []byte) bool {
	text, rest, _ := bytes.Cut(content[:min(len(content), maxTagBytes)], []byte("<"))
	return hasPrefix(rest, "/") && secrecy.hidesText(text) && !isNumeral(text) && !equalsAnyFold(text, "true", "false")
}

// classifyTag returns the secrecy of an element's text. tag lies between "<" and ">", and follows before.
func (s *textScanner) classifyTag(before, tag []byte) Secrecy {
	name, attributes, _ := bytes.Cut(tag, []byte(" "))
	if len(name) == 0 || len(name) > maxNameBytes || !isLetter(name[0]) {
		return NeverSecret
	}
	// HTML's <input> has no text, and no closing tag.
	if len(attributes) > 0 && !equalsAnyFold(name, "input", "meta") && s.endsWithPairName(attributes) {
		return alwaysSecret
	}
	name = name[bytes.IndexByte(name, ':')+1:]
	switch {
	case s.matchesRule(name) || equalsAnyFold(name, "value", "string") && s.endsWithNameElement(before):
		return alwaysSecret
	case s.rules.hasSecretLastWord(name):
		return SecretIfText
	}
	return s.rules.classifyQualifiedName(name)
}

// endsWithNameElement reports whether before ends as <name>password</name> does.
func (s *textScanner) endsWithNameElement(before []byte) bool {
	before = bytes.TrimRight(before, " \t\r\n")
	nameEnd := bytes.LastIndex(before, []byte("</"))
	return nameEnd >= 0 && hasSuffixFold(before, ">") && IsPairNameKey(before[nameEnd+len("</"):len(before)-1]) &&
		s.isCertainName(before[findNameStart(before, nameEnd):nameEnd])
}

// isInSecretTag reports whether a is an attribute of a tag in which another attribute names a secret, as in
// <input value="…" type="password">.
func (s *textScanner) isInSecretTag(a *assignment) bool {
	windowStart := max(0, a.nameStart-maxTagBytes)
	open := bytes.LastIndexAny(a.text[windowStart:a.nameStart], "<>")
	if open < 0 || a.text[windowStart+open] != '<' {
		return false
	}
	tag, _, _ := bytes.Cut(a.text[windowStart+open:min(len(a.text), a.after+maxTagBytes)], []byte(">"))
	for attribute := range bytes.FieldsSeq(tag) {
		key, name, _ := bytes.Cut(attribute, []byte("="))
		if IsPairNameKey(key) && s.isCertainName(bytes.Trim(name, `"'/`)) {
			return true
		}
	}
	return false
}

// findFormPart finds the content of a multipart form's part, given the index after the "=" of its name="password".
func (s *textScanner) findFormPart(text []byte, i int) (start, end int) {
	header := text[i:min(len(text), i+maxTagBytes)]
	name, rest, _ := bytes.Cut(bytes.TrimPrefix(header, []byte(`"`)), []byte(`"`))
	if !s.isSecretName(name) {
		return 0, 0
	}
	for _, blankLine := range [...]string{"\r\n\r\n", "\n\n"} {
		if _, content, found := bytes.Cut(rest, []byte(blankLine)); found {
			start = i + len(header) - len(content)
			content, _, _ = bytes.Cut(text[start:], []byte("\n--"))
			return start, start + len(bytes.TrimRight(content, "\r\n"))
		}
	}
	return 0, 0
}

// skipYAMLProperties returns the index after the anchors and tags, such as "&pw" and "!!str", that begin at index i.
func skipYAMLProperties(text []byte, i int) int {
	for range 2 {
		property, rest, hasMore := bytes.Cut(text[i:min(len(text), i+maxNameBytes)], []byte(" "))
		isAnchor := hasPrefix(property, "&") && isPlainWord(property[1:])
		if !hasMore || !isAnchor && !isYAMLTag(property, rest) {
			break
		}
		i = skipBlanks(text, i+len(property))
	}
	return i
}

// tagWords are the words of the common local tags, such as "!vault" and "!env_var".
var tagWords = newWordSet(`secret vault env var ref sub encrypted unsafe`)

// isYAMLTag reports whether word is a tag of the value with which rest begins, and not a password that begins with "!".
func isYAMLTag(word, rest []byte) bool {
	if hasPrefix(word, "!!") {
		return true
	}
	if !hasPrefix(word, "!") || len(rest) == 0 {
		return false
	}
	if tagWords.containsAllWords(word[1:], "_-") {
		return true
	}
	isValue := isQuote(rest[0]) || hasPrefix(rest, "|\n") || resemblesPassword(cutToken(rest)) && !beginsWithField(rest)
	return isValue && isPlainWord(word[1:])
}

// findYAMLBlock finds a value that lies on the lines below its key, which is at keyStart. The rest of the key's
// line, from index i, has at most a block indicator such as "|2" and a comment. Without an indicator, the key must
// begin a line or the value of a parameter.
func findYAMLBlock(text []byte, keyStart, i int) (start, end int) {
	hasIndicator := hasPrefix(text[i:], "|") || hasPrefix(text[i:], ">")
	if hasIndicator {
		i = len(text) - len(bytes.TrimLeft(text[i+1:], "+-123456789 "))
	}
	if hasPrefix(text[i:], "# ") {
		i = findLineEnd(text[:min(len(text), i+maxTagBytes)], i)
	}
	if hasPrefix(text[i:], "\r") {
		i++
	}
	if !hasPrefix(text[i:], "\n") {
		return 0, 0
	}
	lineStart := len(bytes.TrimRight(text[:keyStart], ` -"`))
	if lineStart > 0 && text[lineStart-1] != '\n' {
		if !hasIndicator && text[lineStart-1] != '=' {
			return 0, 0
		}
		lineStart = keyStart
	}
	keyIndent := len(bytes.TrimRight(text[lineStart:keyStart], `"`))
	for line := range bytes.Lines(text[i+1:]) {
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		if len(bytes.TrimSpace(content)) == 0 {
			i += len(line)
			continue
		}
		if indent < keyIndent || indent == keyIndent && !hasPrefix(content, "- ") {
			break
		}
		start = cmp.Or(start, i+1+indent)
		end = i + 1 + len(bytes.TrimRight(line, "\r\n"))
		i += len(line)
	}
	return start, end
}
