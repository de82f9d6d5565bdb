package mask

import (
	"bytes"
	"slices"
)

// This file finds the secrets in tables: the cell after a secret's name, and the cells below one.

const (
	boxVertical = "│"
	// columnGap is the delimiter of columns that are aligned with spaces.
	columnGap = "  "
)

// findCellValue finds the value in "| password | value |". The delimiter after the name is at index i.
func (s *textScanner) findCellValue(text []byte, i int, delimiter string) (start, end int) {
	before := text[max(0, i-maxNameBytes):i]
	cellStart := bytes.LastIndexByte(before, '\n') + 1
	if index := bytes.LastIndex(before, []byte(delimiter)); index >= cellStart {
		cellStart = index + len(delimiter)
	}
	name := trimCell(before[cellStart:])
	if s.classifyName(name) == NeverSecret {
		return 0, 0
	}
	start = skipBlanks(text, i+len(delimiter))
	window := text[start:min(len(text), start+maxTagBytes)]
	cell, _, isClosed := bytes.Cut(window[:findLineEnd(window, 0)], []byte(delimiter))
	cell = trimCell(cell)
	// Words before the name may be a message, or a command in a pipeline.
	firstWord, _, hasSpace := bytes.Cut(name, []byte(" "))
	isCertain := s.isCertainName(name) && !hasPrefix(name, "/") &&
		(!hasSpace || !isMessageWord(firstWord) && string(firstWord) != "grep")
	if len(cell) == 0 || hasSpace && !isClosed || columnWords.containsAllWords(cell, "_- ") || isStatusMessage(cell) ||
		isErrorMessage(name, cell) || !isCertain && (!resemblesPassword(cell) || beginsWithField(cell)) {
		return 0, 0
	}
	end = findCellEnd(text, start, delimiter)
	return start, start + len(bytes.TrimRight(text[start:end], " \t"))
}

// findCellEnd returns the index of the delimiter or the line break after the cell whose text begins at index start.
func findCellEnd(text []byte, start int, delimiter string) int {
	// After "| ", a "|" without a space before it is part of the text.
	isPadded := delimiter == "|" && hasSuffixFold(text[:start], " ")
	end := start
	for delimiter != "|" && hasPrefix(text[end:], `"`) { // CSV quotes a cell, and doubles a quote inside it
		end = min(len(text), findClosingQuote(text, end, 0)+1)
	}
	for ; end < len(text) && text[end] != '\n' && text[end] != '\r'; end++ {
		if hasPrefix(text[end:], delimiter) && (!isPadded || isBlank(text[end-1])) {
			break
		}
	}
	return end
}

func trimCell(cell []byte) []byte { return bytes.Trim(cell, " \t\r\n\"'`*:") }

// addSecretColumns records the cells below each header cell that names a secret.
func (s *textScanner) addSecretColumns(text []byte) {
	var delimiter string // empty outside a table
	lineEnd := 0
	for line := range bytes.Lines(text) {
		lineStart := lineEnd
		lineEnd += len(line)
		if delimiter != "" && isRuler(line) {
			continue
		}
		if delimiter != "" && bytes.Contains(line, []byte(delimiter)) {
			s.addSecretCells(text[:lineEnd], lineStart, delimiter)
			continue
		}
		header := cutHeader(line)
		delimiter = findDelimiter(header)
		if delimiter != "" && !s.readHeader(header, text[lineEnd:], delimiter) {
			delimiter = ""
		}
	}
}

// cutHeader returns the part of line that may be a header row, which follows any label such as "rows:".
func cutHeader(line []byte) []byte {
	start := len(line)
	for start > 0 && line[start-1] != ':' && line[start-1] != '=' {
		start--
	}
	return bytes.TrimLeft(line[start:], " ")
}

// findDelimiter returns the delimiter of the cells of row, or "" if it has only one cell.
func findDelimiter(row []byte) string {
	row = bytes.TrimSpace(row)
	for _, delimiter := range [...]string{"|", boxVertical, "\t", ",", ";", columnGap} {
		if bytes.Contains(row, []byte(delimiter)) {
			return delimiter
		}
	}
	return ""
}

// readHeader sets s.isSecretColumn, and reports whether row is a header that names a secret. rest follows row. Unlike a
// row with a name and its value, a header is CSV, has a common column name, ends with the name, or is above a ruler.
func (s *textScanner) readHeader(row, rest []byte, delimiter string) bool {
	s.isSecretColumn = s.isSecretColumn[:0]
	isHeader, endsWithName := delimiter == "," && bytes.IndexByte(row, ' ') < 0, false
	for cell := range bytes.SplitSeq(row, []byte(delimiter)) {
		name := trimCell(cell)
		if len(name) == 0 && delimiter == columnGap {
			continue
		}
		isSecret := s.isSecretName(name) && !equalsAnyFold(name, "auth")
		s.isSecretColumn = append(s.isSecretColumn, isSecret)
		isHeader = isHeader || !isSecret && columnWords.containsAllWords(name, "_- ")
		endsWithName = isSecret && bytes.IndexByte(name, ' ') < 0 || endsWithName && len(bytes.TrimSpace(cell)) == 0
	}
	return slices.Contains(s.isSecretColumn, true) && (isHeader || endsWithName || isRuler(rest[:findLineEnd(rest, 0)]))
}

// isRuler reports whether line separates the rows of a table, as "|---|---|" does.
func isRuler(line []byte) bool {
	return len(bytes.TrimLeft(line, "-=+|: \t\r\n─┼├┤└┴┘")) == 0 && bytes.ContainsAny(line, "-=─")
}

// addSecretCells records the cells of the secret columns, in the row from index start to the end of text.
func (s *textScanner) addSecretCells(text []byte, start int, delimiter string) {
	for column, isSecret := range s.isSecretColumn {
		if start >= len(text) {
			return
		}
		start = len(text) - len(bytes.TrimLeft(text[start:], " "))
		end := len(text) // the last cell may contain the delimiter
		if column < len(s.isSecretColumn)-1 {
			end = findCellEnd(text, start, delimiter)
		}
		if isSecret {
			s.addSecret(text, start, start+len(bytes.TrimRight(text[start:end], " \r\n")))
		}
		start = end + len(delimiter)
	}
}
