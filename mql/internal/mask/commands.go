package mask

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// This file finds the secrets in the options of command lines.

// passwordOption is a one-letter option that takes a password, in a command line that contains program.
type passwordOption struct {
	program, subcommand string
	letter              byte
	// isAttached is set if the password must follow the letter directly. MySQL's "-p name" prompts, and opens name.
	isAttached bool
}

var passwordOptions = [...]passwordOption{
	{"mysql", "", 'p', true}, {"mariadb", "", 'p', true}, {"sshpass", "", 'p', false},
	{"docker", "login", 'p', false}, {"podman", "login", 'p', false}, {"helm", "login", 'p', false},
	{"az", "login", 'p', false}, {"mongosh", "", 'p', false}, {"mongodump", "", 'p', false},
	{"mongorestore", "", 'p', false}, {"redis-cli", "", 'a', false}, {"sqlcmd", "", 'P', false},
	{"ldapsearch", "", 'w', false}, {"curl", "", 'b', false}, {"smbclient", "", 'U', false},
}

// commandLine searches the current line of a text for the names of programs. Each call takes the text before an option,
// which must not be shorter than in the previous call, and resumes that call's search.
type commandLine struct {
	lineStart, scanEnd int32
	// The offsets are where each search for a word resumes.
	programOffsets, subcommandOffsets [len(passwordOptions)]int32
	curlOffset, redisOffset           int32
}

// findStart returns the index at which the command at the end of before may begin: the start of its line, which a
// backslash continues, or a little earlier, because YAML puts each argument on a line.
func (c *commandLine) findStart(before []byte) int {
	const minCommandBytes = 160
	for i := int(c.scanEnd); i < len(before); i++ {
		if before[i] == '\n' && !hasSuffixFold(before[:i], `\`) && !hasSuffixFold(before[:i], "\\\r") {
			c.lineStart = int32(i + 1)
		}
	}
	c.scanEnd = max(c.scanEnd, int32(len(before)))
	return max(0, min(int(c.lineStart), len(before)-minCommandBytes))
}

// contains reports whether the command at the end of before contains word, and advances the offset of word.
func (c *commandLine) contains(before []byte, word string, offset *int32) bool {
	start := min(len(before), max(int(*offset), c.findStart(before)))
	index := bytes.Index(before[start:], []byte(word))
	if index < 0 {
		*offset = int32(max(start, len(before)-len(word)))
		return false
	}
	*offset = int32(start + index)
	return true
}

func (c *commandLine) hasRedisClient(before []byte) bool {
	return c.contains(before, "redis-cli", &c.redisOffset)
}

// takesPassword reports whether an option takes a password, given the command line before it.
func (c *commandLine) takesPassword(before []byte, letter byte, isAttached bool) bool {
	for i := range passwordOptions {
		option := &passwordOptions[i]
		if option.letter == letter && (isAttached || !option.isAttached) &&
			c.contains(before, option.program, &c.programOffsets[i]) &&
			c.contains(before, option.subcommand, &c.subcommandOffsets[i]) {
			return true
		}
	}
	return false
}

// isOrdinaryOptionValue recognizes the rest of a longer option, as in "-port", the file that curl's "-b" reads, and a
// user without a password after smbclient's "-U".
func isOrdinaryOptionValue(letter byte, word []byte, isAttached bool) bool {
	if letter == 'U' {
		return findPasswordOffset(letter, word) == 0
	}
	if letter != 'b' {
		return isAttached && letter == 'p' && equalsAnyFold(word, "ort", "rotocol", "assword")
	}
	isPath := hasPrefix(word, "/") || hasPrefix(word, "./") || hasPrefix(word, "~/")
	isFile := isPath || hasSuffixFold(word, ".txt") || hasSuffixFold(word, "jar") || hasSuffixFold(word, "cookies")
	return isFile && bytes.IndexByte(word, '=') < 0
}

// findPasswordOffset returns the index of the password in the value of an option. That of "-U" is "user%password".
func findPasswordOffset(letter byte, word []byte) int {
	if letter != 'U' {
		return 0
	}
	return bytes.IndexByte(word, '%') + 1
}

// findOptionValue finds the secret in an option that has one "-", which is at index i.
func (s *textScanner) findOptionValue(text []byte, i int) (start, end int) {
	if s.rules.hasDefaults {
		start, end = s.findPasswordOption(text, i)
	}
	if start < end {
		return start, end
	}
	return s.findFlagValue(text, i+1)
}

// curlSwitches are curl's one-letter options that take no argument, and so may precede "u" in one word.
const curlSwitches = "aBfgGiIjJklLnNOpqRsSvZ012346#"

// findUserOptionEnd returns the length of curl's "-u" or "-sSu" at the start of option, or 0 if there is none. before
// is the command line before option. It must name curl, unless "-u" is a separate word.
func (c *commandLine) findUserOptionEnd(before, option []byte) int {
	if !hasPrefix(option, "-") {
		return 0
	}
	if hasPrefix(option, "-u") && (len(option) == len("-u") || isBlank(option[len("-u")])) {
		return len("-u")
	}
	end := 1
	for end < len(option) && strings.IndexByte(curlSwitches, option[end]) >= 0 {
		end++
	}
	if end == len(option) || toLower(option[end]) != 'u' || // "-U" is for a proxy
		!c.contains(before, "curl", &c.curlOffset) {
		return 0
	}
	return end + 1
}

// isUserOption reports whether the JSON string quoted is an option whose next argument is "user:password". before is
// the list so far.
func (c *commandLine) isUserOption(before []byte, quoted value.Value) bool {
	if !hasPrefix(quoted, `"-`) {
		return false
	}
	option := quoted[1 : len(quoted)-1]
	return equalsAnyFold(option, "--user", "--proxy-user") || c.findUserOptionEnd(before, option) == len(option)
}

// findPasswordOption finds the password in "mysql -pS" or "docker login -p S". The option's "-" is at index i.
func (s *textScanner) findPasswordOption(text []byte, i int) (start, end int) {
	if i+2 >= len(text) {
		return 0, 0
	}
	if length := s.command.findUserOptionEnd(text[:i], text[i:]); length > 0 {
		start, end = findUserOptionPassword(text, skipBlanks(text, i+length))
	}
	if start < end {
		return start, end
	}
	hasSpace := isBlank(text[i+2])
	start = skipBlanks(text, i+2)
	if text[i+1] == 'S' && hasSuffixFold(text[:i], "sudo ") {
		s.addStdinSecret(text, i, i+len("-S"))
	}
	if !s.command.takesPassword(text[:i], text[i+1], !hasSpace) || hasSpace && hasPrefix(text[start:], "-") {
		return 0, 0
	}
	start, end = findValue(text, start, nil)
	if end-start <= maxTagBytes && isOrdinaryOptionValue(text[i+1], text[start:end], !hasSpace) {
		return 0, 0
	}
	return start + findPasswordOffset(text[i+1], text[start:end]), end
}

// maskArgument masks a password in the string from start to end, if that is part of a list of arguments. previous is
// the element before it, if that is a string, and before is the list so far.
func (f *Finder) maskArgument(b []byte, start, end int, previous value.Value, before []byte, command *commandLine) {
	argument := b[start+1 : end-1]
	keptBytes := -1
	switch {
	case command.isUserOption(before, previous) ||
		command.findUserOptionEnd(before, argument) > 0 && bytes.IndexByte(argument, ':') >= 0:
		if colon := bytes.IndexByte(argument, ':'); colon > 0 && !isDigit(argument[0]) {
			keptBytes = colon + 1
		}
	case len(argument) > 2 && argument[0] == '-':
		if command.takesPassword(before, argument[1], true) && !isOrdinaryOptionValue(argument[1], argument[2:], true) {
			keptBytes = len("-p") + findPasswordOffset(argument[1], argument[2:])
		}
	case len(previous) == len(`"-p"`) && previous[1] == '-' && command.takesPassword(before, previous[2], false):
		if !isOrdinaryOptionValue(previous[2], argument, false) {
			keptBytes = findPasswordOffset(previous[2], argument)
		}
	}
	if keptBytes >= 0 && !bytes.Equal(argument[keptBytes:], maskedText) {
		masked := slices.Concat(b[start:start+1+keptBytes], maskedText, []byte(`"`))
		if last := len(f.found) - 1; last >= 0 && f.found[last].start == start {
			f.found = f.found[:last] // what was found inside the string
		}
		f.found = append(f.found, Replacement{start, end, masked})
	}
}

// findFlagValue finds the value in "--password value". The flag's name begins at nameStart.
func (s *textScanner) findFlagValue(text []byte, nameStart int) (start, end int) {
	nameEnd := nameStart
	for nameEnd < min(len(text), nameStart+maxNameBytes) && isNameByte(text[nameEnd]) {
		nameEnd++
	}
	name := text[nameStart:nameEnd]
	if s.rules.hasDefaults && equalsAnyFold(name, "user", "proxy-user") {
		if hasPrefix(text[nameEnd:], "=") {
			return findUserOptionPassword(text, nameEnd+1)
		}
		if userStart := skipBlanks(text, nameEnd); userStart > nameEnd && hasSuffixFold(text[:nameStart], "--") {
			return findUserOptionPassword(text, userStart)
		}
	}
	start = skipArgumentSeparator(text, nameEnd)
	if start == nameEnd || start == len(text) || text[start] == '-' || text[start] == '=' {
		return 0, 0
	}
	secrecy, window := s.classifyName(name), text[start:min(len(text), start+maxNameBytes)]
	if secrecy == NeverSecret || beginsSentence(window) || !secrecy.hidesText(cutToken(window)) {
		return 0, 0
	}
	return findValue(text, start, name)
}

// skipArgumentSeparator returns the index of the next argument of a command line, of a list as Java prints it, or of a
// YAML list. It returns i if none follows.
func skipArgumentSeparator(text []byte, i int) int {
	rest := text[i:min(len(text), i+maxNameBytes)]
	item := bytes.TrimLeft(rest, "\"'\r\n ")
	switch {
	case hasPrefix(item, "- ") && bytes.IndexByte(rest[:len(rest)-len(item)], '\n') >= 0:
		return i + len(rest) - len(item) + len("- ")
	case hasPrefix(rest, ", "):
		return i + len(", ")
	}
	return skipBlanks(text, i)
}

// findUserOptionPassword finds the password in curl's "-u user:password", whose user begins at index i.
func findUserOptionPassword(text []byte, i int) (start, end int) {
	if i < len(text) && isQuote(text[i]) {
		i++
	}
	userInfo := cutToken(text[i:min(len(text), i+maxUserInfoBytes)])
	user, password, _ := bytes.Cut(userInfo, []byte(":"))
	if len(password) == 0 || isDigit(text[i]) { // docker's uid:gid
		return 0, 0
	}
	start = i + len(user) + len(":")
	return start, findTokenEnd(text, start)
}
