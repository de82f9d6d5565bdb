package mask

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// maxEmbeddingDepth bounds JSON inside strings inside JSON. Deeper levels are scanned as text.
const maxEmbeddingDepth = 4

// Replacement replaces the bytes from start to end with text.
type Replacement struct {
	start, end int
	text       []byte
}

// ApplyReplacements appends src with replacements made. One that overlaps or adjoins another extends it. Of two
// with the same range, the shorter text applies, so that a wholly masked value overrides a partly masked one.
func ApplyReplacements(dst, src []byte, replacements []Replacement) []byte {
	sortReplacements(replacements)
	copied := 0
	for i, r := range replacements {
		if r.start > copied || i == 0 {
			dst = append(append(dst, src[copied:r.start]...), r.text...)
		}
		copied = max(copied, r.end)
	}
	return append(dst, src[copied:]...)
}

func sortReplacements(replacements []Replacement) {
	slices.SortFunc(replacements, func(a, b Replacement) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end), cmp.Compare(len(a.text), len(b.text)))
	})
}

// Finder finds the secrets that their own key does not identify: the value of a name and value pair, and secrets inside
// strings. It takes valid JSON, and allocates only for a value that has a secret or an escape.
type Finder struct {
	text textScanner
	// embeddingDepth is 0 for the event itself, whose secret keys the scanner has masked.
	embeddingDepth      int
	found               []Replacement
	unquoted, rewritten []byte
	embedded            *Finder // for the next level, made on first use
}

// NewFinder returns a finder that applies rules.
func NewFinder(rules *Rules) Finder { return Finder{text: textScanner{rules: rules}} }

// IsSecretName reports whether the JSON string quoted may be the name of a secret, or a command that takes one.
func (f *Finder) IsSecretName(quoted value.Value) bool {
	name := quoted.Unquote(&f.unquoted)
	return f.text.classifyName(trimNameSuffix(name)) != NeverSecret || isCommandWord(name)
}

// Find returns what must be replaced in v. The result is valid until the next call.
func (f *Finder) Find(v value.Value) []Replacement {
	f.found = f.found[:0]
	f.walkValue(v, 0, jsonContext{})
	return f.found
}

// jsonContext is the location of a value.
type jsonContext struct {
	depth    int
	isInList bool
	// path is as for [Rules.ClassifyKey], and is kept only for embedded JSON.
	path []byte
}

// walkValue and the functions below it take the index at which a value begins, and return the index after it.
func (f *Finder) walkValue(b []byte, i int, parent jsonContext) int {
	switch c := b[i]; {
	case c == '"':
		return f.walkString(b, i)
	case c != '{' && c != '[':
		for i < len(b) && b[i] != ',' && b[i]|0x20 != '}' && b[i] > ' ' { // "]" is "}" without bit 5
			i++
		}
		return i
	case parent.depth > value.MaxDepth:
		end := value.SkipValue(b, i)
		f.maskValue(b, i, end)
		return end
	case c == '{':
		return f.walkObject(b, i, parent)
	}
	return f.walkList(b, i, parent)
}

func (f *Finder) maskValue(b []byte, start, end int) {
	if b[start] != 'n' && string(b[start:end]) != MaskedJSON {
		f.found = append(f.found, Replacement{start, end, []byte(MaskedJSON)})
	}
}

func (f *Finder) walkString(b []byte, start int) int {
	end, hasEscape := scanString(b, start)
	if MayHoldSecretText(b[start+1 : end-1]) {
		f.maskString(b, start, end, hasEscape)
	}
	return end
}

// MayHoldSecretText reports whether a JSON string, without its quotes, needs to be searched.
func MayHoldSecretText(text []byte) bool { return len(text) >= minSecretTextBytes && HasTrigger(text) }

// maskString records a replacement for the string from start to end, if it holds a secret.
func (f *Finder) maskString(b []byte, start, end int, hasEscape bool) {
	text, isChanged := b[start+1:end-1], false
	if hasEscape {
		text = value.Value(b[start:end]).Unquote(&f.unquoted)
		text, isChanged = f.maskEmbeddedJSON(text)
	}
	if masked, hasSecret := f.maskPythonLiterals(text); hasSecret {
		text, isChanged = masked, true
	}
	if secrets := f.text.find(text); len(secrets) > 0 {
		text, isChanged = ApplyReplacements(nil, text, secrets), true
	}
	if isChanged {
		quoted, _ := jsontext.AppendQuote(nil, text) // it replaces invalid UTF-8, and only reports that
		f.found = append(f.found, Replacement{start, end, quoted})
	}
}

// scanString returns the index after the valid string that opens at i, and whether it has an escape.
func scanString(b []byte, i int) (end int, hasEscape bool) {
	i = value.FindStringStop(b, i+1)
	if b[i] == '"' {
		return i + 1, false
	}
	return value.StringEnd(b, i), true
}

// maskEmbeddedJSON masks a JSON object or list that text is, or holds between other words.
func (f *Finder) maskEmbeddedJSON(text []byte) (_ []byte, isChanged bool) {
	start, end := findEmbeddedJSON(text)
	if f.embeddingDepth == maxEmbeddingDepth || start >= end || !json.Valid(text[start:end]) {
		return text, false
	}
	secrets := f.getEmbeddedFinder().Find(text[start:end])
	if len(secrets) == 0 {
		return text, false
	}
	return append(ApplyReplacements(slices.Clone(text[:start]), text[start:end], secrets), text[end:]...), true
}

func (f *Finder) getEmbeddedFinder() *Finder {
	if f.embedded == nil {
		f.embedded = &Finder{text: textScanner{rules: f.text.rules}, embeddingDepth: f.embeddingDepth + 1}
	}
	return f.embedded
}

// findEmbeddedJSON returns the range from the brackets that open before a quote to the last that closes.
func findEmbeddedJSON(text []byte) (start, end int) {
	if bytes.IndexByte(text, '{') < 0 && bytes.IndexByte(text, '[') < 0 {
		return 0, 0
	}
	start = -1
	for i, c := range text {
		switch {
		case c == '"' && start >= 0:
			return start, bytes.LastIndexAny(text, "}]") + 1
		case c == '{' || c == '[':
			if start < 0 {
				start = i
			}
		case !value.IsSpace(c):
			start = -1
		}
	}
	return 0, 0
}

func (f *Finder) walkObject(b []byte, start int, parent jsonContext) int {
	hasPairValue := false
	i := value.SkipSpace(b, start+1)
	for b[i] != '}' {
		keyEnd, hasEscape := scanString(b, i)
		key := b[i+1 : keyEnd-1]
		if MayHoldSecretText(key) {
			f.maskString(b, i, keyEnd, hasEscape)
		}
		if hasEscape {
			key = value.Value(b[i:keyEnd]).Unquote(&f.unquoted)
		}
		hasPairValue = hasPairValue || IsPairValueKey(key)
		i = value.SkipSpace(b, value.SkipSpace(b, keyEnd)+1)
		member, keySecrecy := jsonContext{depth: parent.depth + 1}, NeverSecret
		if f.embeddingDepth > 0 {
			member.path, keySecrecy = f.text.rules.ClassifyKey(nil, parent.path, key)
		}
		end := f.walkValue(b, i, member)
		if keySecrecy != NeverSecret && keySecrecy.Hides(b[i:end]) {
			f.maskValue(b, i, end)
		}
		i = skipSeparator(b, end)
	}
	if hasPairValue {
		f.maskPairValues(b, b[start:i+1])
	}
	return i + 1
}

// skipSeparator returns the index of the next member or element after i, or of the closing bracket.
func skipSeparator(b []byte, i int) int {
	i = value.SkipSpace(b, i)
	if b[i] == ',' {
		return value.SkipSpace(b, i+1)
	}
	return i
}
