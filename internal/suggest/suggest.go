// Package suggest finds the name that a misspelt one was probably meant to be.
package suggest

import (
	"slices"
	"strings"
)

// Field is [Nearest] for a field that no event has. If its parts between hyphens are all fields or numbers, as in
// "end-start", it returns their subtraction.
func Field(missing string, fields []string) string {
	parts := strings.Split(missing, "-")
	isField := func(part string) bool { return slices.Contains(fields, part) }
	isUnknown := func(part string) bool {
		isNumber := part != "" && strings.Trim(part, "0123456789.") == ""
		return !isNumber && !isField(part)
	}
	if len(parts) > 1 && slices.ContainsFunc(parts, isField) && !slices.ContainsFunc(parts, isUnknown) {
		return strings.Join(parts, " - ")
	}
	return Nearest(missing, fields)
}

// Nearest returns the one of names that misspelt is most likely a mistake for, or "". The two may differ in case, in a
// few letters, or in the parents of a dotted name.
func Nearest(misspelt string, names []string) (nearest string) {
	const maxLength = 100
	lower := strings.ToLower(misspelt)
	minDistance := min(len(misspelt)/3, 3) + 1
	for _, name := range names {
		if name == misspelt || len(name) > maxLength || len(misspelt) > maxLength {
			continue
		}
		other := strings.ToLower(name)
		distance := computeEditDistance(lower, other)
		if strings.HasSuffix(other, "."+lower) || strings.HasSuffix(lower, "."+other) ||
			len(lower) >= 4 && strings.HasPrefix(other, lower) {
			distance = min(distance, 1)
		}
		if distance < minDistance {
			nearest, minDistance = name, distance
		}
	}
	return nearest
}

// computeEditDistance counts the insertions, deletions, substitutions and transpositions that turn a into b.
func computeEditDistance(a, b string) int {
	var secondLastRow, lastRow []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = lastRow[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(secondLastRow[j-2], lastRow[j], row[j-1])
			default:
				row[j] = 1 + min(lastRow[j-1], lastRow[j], row[j-1])
			}
		}
		secondLastRow, lastRow = lastRow, row
	}
	return lastRow[len(b)]
}
