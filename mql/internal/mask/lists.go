package mask

import (
	"bytes"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// This file finds the secrets in lists whose elements alternate between names and values, as headers and arguments do.

// walkList masks each element that follows the name of a secret.
func (f *Finder) walkList(b []byte, start int, parent jsonContext) int {
	var previous value.Value // nil unless it is a string
	var name listName
	var command commandLine
	i := value.SkipSpace(b, start+1)
	for index := 0; b[i] != ']'; index++ {
		end := f.walkValue(b, i, jsonContext{depth: parent.depth + 1, isInList: true, path: parent.path})
		element, next := value.Value(b[i:end]), skipSeparator(b, end)
		isString, isLast := b[i] == '"', b[next] == ']'
		if isString && f.text.rules.hasDefaults {
			f.maskArgument(b, i, end, previous, b[start:i], &command)
			if word := element[1 : len(element)-1]; isCommandWord(word) {
				f.maskCommandArguments(b, next, word, command.hasRedisClient(b[start:i]))
			}
		}
		var elementName listName
		if isString && !isLast && (string(element) != `"htpasswd"` || !hasPrefix(b[next:], `"-`)) {
			elementName = f.classifyListName(element, previous)
		}
		previous = nil
		if isString {
			previous = element
		}
		switch {
		case name.secrecy == NeverSecret || elementName.secrecy != NeverSecret && hasPrefix(element, `"--`):
			name = elementName
		case isString && !isLast && name.continuesWith(element[1:len(element)-1]):
		case name.hides(element, parent.isInList && index == 1 && isLast):
			f.maskValue(b, i, end)
			mayBeScheme := name.isAuthorization && isString && mayBeAuthScheme(element[1:len(element)-1])
			name = listName{}
			if mayBeScheme {
				name = listName{secrecy: secretIfPasswordLike, isHeaderOrFlag: true}
			}
		default:
			name = elementName
		}
		i = next
	}
	return i + 1
}

// listName describes an element of a list as the name of the next one. The zero value names no secret.
type listName struct {
	secrecy Secrecy
	// isCertain is set if a rule covers the name, perhaps without its last words.
	isCertain                                bool
	isHeaderOrFlag, isAuthorization, isRoute bool
}

// classifyListName classifies the string quoted. previous is the element before it, if that is a string.
func (f *Finder) classifyListName(quoted, previous value.Value) listName {
	name := trimNameSuffix(quoted.Unquote(&f.unquoted))
	secrecy := f.text.classifyName(name)
	if secrecy == NeverSecret {
		return listName{}
	}
	isAuthorization := hasSuffixFold(name, "authorization")
	isSetArgument := endsWithSetCommand(bytes.Trim(previous, `"`), !isPlainWord(name))
	return listName{
		secrecy:         secrecy,
		isCertain:       secrecy == secretUnlessBoolean || f.text.matchesRule(name),
		isHeaderOrFlag:  isAuthorization || isSetArgument || bytes.IndexByte(name, '-') >= 0 || hasSuffixFold(name, "cookie"),
		isAuthorization: isAuthorization,
		isRoute:         hasPrefix(name, "/"),
	}
}

// trimNameSuffix returns the name in "--password=", "Authorization:" or "Authorization: Bearer".
func trimNameSuffix(name []byte) []byte {
	if len(name) == 0 {
		return name
	}
	switch last := len(name) - 1; {
	case name[last] == ':' || name[last] == '=':
		return name[:last]
	case toLower(name[last]) == 'r' && hasSuffixFold(name, ": bearer"):
		return name[:len(name)-len(": bearer")]
	}
	return name
}

// continuesWith reports whether text lies between the name and its value, as "=" and "Bearer" do.
func (n listName) continuesWith(text []byte) bool {
	return string(text) == "=" || n.isAuthorization && isAuthScheme(text)
}

// hides reports whether element is the name's value, and a secret. A list of field names, such as
// ["password","email"], has no value.
func (n listName) hides(element value.Value, isPair bool) bool {
	if isPair || n.isHeaderOrFlag {
		return n.secrecy.Hides(element) && (element.Kind() != value.Number || !n.isRoute) // a count for a route
	}
	return n.isCertain && element.Kind() == value.String &&
		slices.ContainsFunc(element[1:len(element)-1], func(c byte) bool { return !isLetter(c) && c != '_' && c != '.' })
}
