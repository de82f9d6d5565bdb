package pattern

import (
	"errors"
	"regexp"
	"strings"
)

// javaClasses gives the members of the classes that Java and Go read differently.
var javaClasses = []struct{ escape, opposite, members string }{
	{`\s`, `\S`, `[:space:]`},
	{`\h`, `\H`, ` \t\xA0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}`},
	{`\v`, `\V`, `\n\x0B\f\r\x85\x{2028}\x{2029}`},
}

var (
	javaToken = regexp.MustCompile(`(?s)^(?:\\Q.*?(?:\\E|$)|\\u[[:xdigit:]]{4}|\\[pP]\{\w+\}|\\.|` +
		`\[:\^?[a-z]+:\]|\[\^?\]?|&&|\(\?<?[=!]|\(\?>|.)`)
	posixName = regexp.MustCompile(
		`^\\[pP]\{(Lower|Upper|ASCII|Alpha|Digit|Alnum|Punct|Graph|Print|Blank|Cntrl|XDigit|Space)\}$`)
)

// translateJava rewrites the Java syntax that Go lacks or interprets differently,
// and rejects what cannot be matched in linear time.
func translateJava(source string) (string, error) {
	var out strings.Builder
	inClass := false
	for source != "" {
		token := javaToken.FindString(source)
		source = source[len(token):]
		switch {
		case token[0] == '\\':
			var err error
			if token, err = translateJavaEscape(token, inClass); err != nil {
				return "", err
			}
		case inClass && strings.HasSuffix(token, ":]"):
		case inClass && (token[0] == '[' || token == "&&"):
			return "", errors.New(`nested classes and && are not supported in a regular expression: ` +
				`list the characters, and write \[ for a bracket`)
		case inClass:
			inClass = token != "]"
		case token[0] == '[':
			inClass = !strings.HasSuffix(token, ":]")
		case strings.HasPrefix(token, "(?"):
			return "", errors.New(`look-around and atomic groups are not supported in a regular expression: ` +
				`combine two tests with "and" or "not"`)
		}
		out.WriteString(token)
	}
	return out.String(), nil
}

func translateJavaEscape(token string, inClass bool) (string, error) {
	members, negation := "", ""
	for _, class := range javaClasses {
		if token == class.escape || token == class.opposite {
			members = class.members
		}
	}
	if m := posixName.FindStringSubmatch(token); m != nil {
		members = "[:" + strings.ToLower(m[1]) + ":]"
	}
	if members != "" && token[1] < 'a' {
		negation = "^"
	}
	switch {
	case members != "" && !inClass:
		return "[" + negation + members + "]", nil
	case strings.HasPrefix(members, "[:"):
		return "[:" + negation + members[2:], nil
	case members != "" && negation == "":
		return members, nil
	case len(token) == 6 && token[1] == 'u':
		return `\x{` + token[2:] + `}`, nil
	case len(token) == 2 && strings.ContainsAny(token, "123456789k"):
		return "", errors.New("back-references are not supported in a regular expression")
	}
	return token, nil
}

// TranslateLike translates a SQL pattern: % is any text, _ any one character,
// and a backslash makes either of them, or itself, ordinary.
func TranslateLike(like string) string {
	return strings.NewReplacer(`\\\\`, `\\`, `\\%`, `%`, `\\_`, `_`, `%`, `.*`, `_`, `.`).Replace(regexp.QuoteMeta(like))
}
