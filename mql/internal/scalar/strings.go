package scalar

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql/internal/value"
)

func evaluateLower(c *Context, args []Arg) value.Value {
	return c.newScratchString(value.AppendLower(c.scratch[:0], args[0].Text))
}

func evaluateUpper(c *Context, args []Arg) value.Value {
	upper := c.scratch[:0]
	for _, r := range string(args[0].Text) {
		if r == 'ß' { // Unicode maps only the capital to it
			r = 'ẞ'
		}
		upper = utf8.AppendRune(upper, unicode.ToUpper(r))
	}
	return c.newScratchString(upper)
}

func evaluateLength(c *Context, args []Arg) value.Value {
	switch v := args[0].Value; v.Kind() {
	case value.String:
		return c.newInteger(int64(utf8.RuneCount(v.Unquote(&c.scratch))))
	case value.List:
		elementCount := int64(0)
		for elements := v.Children(); elements.Next(); {
			elementCount++
		}
		return c.newInteger(elementCount)
	}
	return nil
}

func evaluateTrim(c *Context, args []Arg) value.Value {
	if len(args) > 1 {
		return c.newString(bytes.Trim(args[0].Text, string(args[1].Text)))
	}
	return c.newString(bytes.TrimFunc(args[0].Text, func(r rune) bool { return unicode.Is(unicode.Zs, r) }))
}

// evaluateSubstring counts a negative start from the end, and takes a negative length from before the start. The
// start 0 is one before the first character.
func evaluateSubstring(c *Context, args []Arg) value.Value {
	text, start, length := args[0].Text, args[1].Int, int64(MaxResultBytes+1)
	if len(args) > 2 {
		length = args[2].Int
	}
	from := start - 1
	if start < 0 {
		from = int64(utf8.RuneCount(text)) + start
	}
	to := from + length
	if len(args) == 2 {
		to = length
	}
	from, to = max(min(from, to), 0), max(from, to, 0)
	text = text[skipRunes(text, from):]
	return c.newString(text[:skipRunes(text, to-from)])
}

// skipRunes returns the offset after the first count characters of text, or its length.
func skipRunes(text []byte, count int64) (offset int) {
	for ; count > 0 && offset < len(text); count-- {
		_, size := utf8.DecodeRune(text[offset:])
		offset += size
	}
	return offset
}

// bindReplace marks the call as unbounded, since it can make a small event's text as large as the limit.
func bindReplace([]value.Value) (Binding, *ArgumentError) {
	return Binding{Evaluate: evaluateReplace, IsUnbounded: true}, nil
}

func evaluateReplace(c *Context, args []Arg) value.Value {
	rest, old, replacement := args[0].Text, args[1].Text, args[2].Text
	replaced := c.scratch[:0]
	for len(old) > 0 && len(replaced) <= MaxResultBytes {
		before, after, found := bytes.Cut(rest, old)
		if !found {
			break
		}
		replaced = append(append(replaced, before...), replacement...)
		rest = after
	}
	return c.newScratchString(append(replaced, rest...))
}

func evaluateConcat(c *Context, args []Arg) value.Value {
	joined := c.scratch[:0]
	for _, arg := range args {
		text := []byte(arg.Value)
		if arg.Value.Kind() == value.String {
			text = arg.Value.Unquote(&c.comparer.Left)
		}
		if len(joined)+len(text) > MaxResultBytes {
			return c.failOverLimit()
		}
		joined = append(joined, text...)
	}
	return c.newScratchString(joined)
}

// evaluateSplitPart splits into characters if the separator is empty, as [bytes.Split] does.
func evaluateSplitPart(c *Context, args []Arg) value.Value {
	text, separator, position := args[0].Text, args[1].Text, args[2].Int
	if position < 0 {
		partCount := bytes.Count(text, separator) + 1
		if len(separator) == 0 {
			partCount = utf8.RuneCount(text)
		}
		position += int64(partCount) + 1
	}
	for part := range bytes.SplitSeq(text, separator) {
		position--
		if position == 0 {
			return c.newString(part)
		}
	}
	return c.newString(nil)
}

// bindSubstringTest returns the Bind of a predicate that holds only if its first argument contains its second.
func bindSubstringTest(test func(text, part []byte) bool) func([]value.Value) (Binding, *ArgumentError) {
	return func(constants []value.Value) (Binding, *ArgumentError) {
		binding := Binding{Evaluate: func(_ *Context, args []Arg) value.Value {
			return value.FromBool(test(args[0].Text, args[1].Text))
		}}
		if constants[1].Kind() == value.String {
			binding.Substrings = [][]byte{[]byte(getConstantText(constants[1]))}
		}
		return binding, nil
	}
}
