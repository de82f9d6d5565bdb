// Package humanize writes counts for people to read.
package humanize

import (
	"strconv"
	"strings"
)

// Grouped writes a count with commas between its thousands.
func Grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Quantity writes a count with its noun.
func Quantity(n int64, noun string) string { return Grouped(n) + " " + inflect(n, noun) }

// Count is [Quantity] with no commas, for a message that a program may read.
func Count[T int | int64](n T, noun string) string {
	return strconv.FormatInt(int64(n), 10) + " " + inflect(int64(n), noun)
}

// inflect returns a regular noun in the number that n needs.
func inflect(n int64, noun string) string {
	switch {
	case n == 1:
		return noun
	case strings.HasSuffix(noun, "s") || strings.HasSuffix(noun, "ch"):
		return noun + "es"
	}
	return noun + "s"
}
