package syntax

import "regexp"

// sqlHints has advice for the spellings of SQL that MQL lacks. before and after match the text on each side of an error.
var sqlHints = []struct{ before, after, advice string }{
	{`/$`, `^\*`, `a comment begins with "-- " and ends with its line`},
	{`'$`, `^'`, `a string has no escapes: put one that holds ' between "`},
	{`(?i)\bis\s+(not\s+)?$`, `(?i)^(true|false)\b`, `write "== true" or "== false"`},
	{``, `(?i)^(left|right|full|inner|cross)\s+(outer\s+)?join\b`,
		`every join is an inner one, as in "from a join b 10s on id"`},
	{`(?i)^select\b.*\)\s+$`, `(?i)^\w+(\s*,|\s*$|\s+(from|where|window|group)\b)`, `to name a column, write "as" first`},
}

// findSQLHint returns the end of an error message for the syntax error at offset, or "".
func findSQLHint(source string, offset int) string {
	for _, hint := range sqlHints {
		// Compiling them here keeps them out of an application's start.
		if regexp.MustCompile(hint.after).MatchString(source[offset:]) &&
			regexp.MustCompile(hint.before).MatchString(source[:offset]) {
			return "; " + hint.advice
		}
	}
	return ""
}
