package mql

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Parse parses and checks a query. A mistake in it is a [*SyntaxError].
func Parse(text string) (*Query, error) {
	parsed, err := syntax.Parse(text)
	if err != nil {
		return nil, locateError(err)
	}
	planned, err := plan.New(parsed)
	if err != nil {
		return nil, locateError(err)
	}
	return newQuery(planned), nil
}

// locateError converts a [*syntax.Error] to a [*SyntaxError], and returns any other error unchanged.
func locateError(err error) error {
	located, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	before := located.Source[:located.Offset]
	return &SyntaxError{
		Query:   located.Source,
		Line:    strings.Count(before, "\n") + 1,
		Column:  utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1,
		Message: located.Message,
	}
}

// SyntaxError says where a query is wrong and what was expected there.
type SyntaxError struct {
	Query        string
	Line, Column int // from 1; columns count characters
	Message      string
}

// Error returns the position and the message, and then the query's line with a caret.
func (e *SyntaxError) Error() string {
	const contextRunes = 60 // characters shown on either side
	line := []rune(strings.Split(e.Query, "\n")[e.Line-1])
	from, to := max(0, e.Column-1-contextRunes), min(len(line), e.Column-1+contextRunes)
	excerpt := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, string(line[from:to]))
	return fmt.Sprintf("query, line %d, column %d: %s\n  %s\n  %s^",
		e.Line, e.Column, e.Message, excerpt, strings.Repeat(" ", e.Column-1-from))
}

// StreamName returns [DefaultStream] for "stream" and "observable" in any case, and otherwise name.
func StreamName(name string) string { return syntax.StreamName(name) }

// Quote returns text as a string literal of MQL. A text that has both kinds of quote cannot be written.
func Quote(text string) string { return syntax.QuoteString(text) }
