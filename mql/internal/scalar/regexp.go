package scalar

import (
	"strings"

	"github.com/mantid-io/mantid/mql/internal/pattern"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// compileSearch compiles the pattern of a call, which is its second argument.
func compileSearch(constants []value.Value) (*pattern.Search, Binding, *ArgumentError) {
	search, err := pattern.CompileSearch(getConstantText(constants[1]))
	if err != nil {
		return nil, Binding{}, newArgumentError(1, "%v", err)
	}
	return search, Binding{PatternSize: search.Size, IsUnbounded: true}, nil
}

func bindRegexpMatches(constants []value.Value) (Binding, *ArgumentError) {
	search, binding, err := compileSearch(constants)
	if err != nil {
		return binding, err
	}
	binding.Substrings, binding.IsUnbounded = search.Literals, !search.IsLiteral
	binding.Evaluate = func(c *Context, args []Arg) value.Value {
		return value.FromBool(search.Matches(args[0].Text, c.Deadline))
	}
	return binding, nil
}

func bindRegexpExtract(constants []value.Value) (Binding, *ArgumentError) {
	search, binding, err := compileSearch(constants)
	if err != nil {
		return binding, err
	}
	group := int64(0)
	if len(constants) > 2 {
		group, _ = ParseNumber(constants[2]).AsInteger()
	}
	if group < 0 || group > int64(search.GroupCount) {
		return binding, newArgumentError(2, "the pattern has no group %d: expected 0 to %d", group, search.GroupCount)
	}
	binding.Evaluate = func(c *Context, args []Arg) value.Value {
		match := search.Find(c.match[:0], args[0].Text, 0, c.Deadline)
		if match == nil {
			return nil
		}
		return c.newString(getGroup(args[0].Text, match, int(group)))
	}
	return binding, nil
}

// getGroup returns nil for a group that took no part in the match.
func getGroup(text []byte, match []int, group int) []byte {
	if match[2*group] < 0 {
		return nil
	}
	return text[match[2*group]:match[2*group+1]]
}

// replacementPart is a text, and then the group at an index unless that is noGroup.
type replacementPart struct {
	text  string
	group int
}

const noGroup = -1

// parseReplacement parses \0 to \9 as groups, and \\ as a backslash.
func parseReplacement(source string, groupCount int) (parts []replacementPart, _ *ArgumentError) {
	for {
		text, rest, found := strings.Cut(source, `\`)
		switch {
		case !found:
			return append(parts, replacementPart{text, noGroup}), nil
		case strings.HasPrefix(rest, `\`):
			parts = append(parts, replacementPart{text + `\`, noGroup})
		case rest != "" && int(rest[0]-'0') <= min(groupCount, 9):
			parts = append(parts, replacementPart{text, int(rest[0] - '0')})
		default:
			return nil, newArgumentError(2, `expected \\ or a group from \0 to \%d in the replacement, found \%.1s`,
				min(groupCount, 9), rest)
		}
		source = rest[1:]
	}
}

func bindRegexpReplace(constants []value.Value) (Binding, *ArgumentError) {
	search, binding, err := compileSearch(constants)
	if err != nil {
		return binding, err
	}
	parts, err := parseReplacement(getConstantText(constants[2]), search.GroupCount)
	if err != nil {
		return binding, err
	}
	options := ""
	if len(constants) > 3 {
		options = getConstantText(constants[3])
	}
	if options != "" && options != "g" {
		return binding, newArgumentError(3, `expected "g", found %.40q; to ignore case, begin the pattern with (?i)`, options)
	}
	if search.GroupCount > 0 && strings.Contains(getConstantText(constants[2]), "$1") {
		binding.Warning = `$1 in a replacement is plain text: for the first group, write \1`
	}
	r := replacer{search, parts, options == "g"}
	binding.Evaluate = r.evaluate
	return binding, nil
}

// replacer is a call of regexp_replace.
type replacer struct {
	search   *pattern.Search
	parts    []replacementPart
	isGlobal bool
}

// evaluate ignores an empty match where the previous match ended, as RE2 does.
func (r replacer) evaluate(c *Context, args []Arg) value.Value {
	const matchesPerDeadlineCheck = 16
	text, replaced := args[0].Text, c.scratch[:0]
	copiedEnd, previousEnd := 0, -1
	for offset, matchCount := 0, 1; offset <= len(text); matchCount++ {
		match := r.search.Find(c.match[:0], text, offset, c.Deadline)
		if match == nil || matchCount%matchesPerDeadlineCheck == 0 && c.HasExpired() {
			break
		}
		if match[1] != previousEnd {
			replaced = r.appendReplacement(append(replaced, text[copiedEnd:match[0]]...), text, match)
			copiedEnd = match[1]
		}
		if !r.isGlobal || len(replaced) > MaxResultBytes {
			break
		}
		offset, previousEnd = match[1], match[1]
		if match[0] == match[1] {
			offset += max(skipRunes(text[offset:], 1), 1)
		}
	}
	return c.newScratchString(append(replaced, text[copiedEnd:]...))
}

// appendReplacement stops early once dst is over the limit.
func (r replacer) appendReplacement(dst, text []byte, match []int) []byte {
	for _, part := range r.parts {
		dst = append(dst, part.text...)
		if part.group != noGroup && len(dst) <= MaxResultBytes {
			dst = append(dst, getGroup(text, match, part.group)...)
		}
	}
	return dst
}
