package syntax

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// parsePrimary parses a literal, a field, a call, a case or an expression in parentheses.
func (p *parser) parsePrimary() *Expr {
	p.rejectCurlyQuotes()
	start := p.nextOffset()
	defer func() { p.operandEnd = p.offset }()
	if text, ok := p.acceptString(); ok {
		return &Expr{Offset: start, Literal: value.Quote(text), Text: text}
	}
	if p.acceptSymbol("(") {
		inner := p.parseExpr()
		if !p.acceptSymbol(")") {
			p.failExpected(`an operator, "and", "or" or ")"`)
		}
		return inner
	}
	if strings.HasPrefix(p.peekRest(), "e[") {
		return p.parseBracketPath()
	}
	word := p.peekOperandWord()
	if word == "" {
		p.failExpected("a field, a number or a string")
	}
	end := start + len(word)
	p.offset = end
	if strings.EqualFold(word, "case") && p.isCaseNext() {
		return p.parseCase(start)
	}
	if p.acceptSymbol("(") {
		return p.parseCall(start, word)
	}
	p.offset = end
	if number, ok := value.ParseDecimal(word); ok {
		return &Expr{Offset: start, Literal: number, Text: word}
	}
	switch lower := strings.ToLower(word); lower {
	case "true", "false":
		return &Expr{Offset: start, Literal: value.Value(lower), Text: lower}
	case "null":
		return &Expr{Offset: start, Text: lower}
	}
	return p.newBareField(start, word)
}

func (p *parser) newField(offset int, path fieldpath.Path) *Expr {
	p.query.Weight += estimatePathWeight(path)
	return &Expr{Op: OpField, Offset: offset, Path: path}
}

// newBareField returns the field that word, which is at offset, names.
func (p *parser) newBareField(offset int, word string) *Expr {
	path := fieldpath.FromKey(word)
	if keys := strings.Split(word, "."); len(keys) > 1 && !slices.Contains(keys, "") {
		p.checkPathLength(offset, len(keys))
		for _, key := range keys {
			s := fieldpath.Step{Key: key, IsSegment: true}
			if n, err := strconv.Atoi(key); err == nil && strconv.Itoa(n) == key {
				s.Kind, s.Index = fieldpath.IndexStep, n
			}
			path.Segments = append(path.Segments, s)
		}
	}
	if list, _, hasBracket := strings.Cut(word, "["); hasBracket {
		p.query.Warnf(`%s is read as one key of that spelling: to look inside a list, write e[%q][0] or e[%q][*]`,
			word, list, list)
	}
	if name, typeName, isCast := strings.Cut(word, "::"); isCast {
		p.query.Warnf(`%s is read as one name: to convert a value, write cast(%s as %s)`, word, name, typeName)
	}
	field := p.newField(offset, path)
	field.Text = word
	return field
}

// parseField parses a field's name, in which no character is an operator.
func (p *parser) parseField() *Expr {
	p.rejectCurlyQuotes()
	start, word := p.nextOffset(), p.peekWord()
	if _, isNumber := value.ParseDecimal(word); isNumber || word == "" {
		p.failExpected("a field's name")
	}
	if strings.HasPrefix(word, "e[") {
		return p.checkPlacement(p.parseBracketPath(), 0)
	}
	p.offset += len(word)
	return p.newBareField(start, word)
}

func (p *parser) checkPathLength(start, stepCount int) {
	if stepCount > value.MaxDepth {
		p.failAt(start, "the path is longer than the limit of %d levels", value.MaxDepth)
	}
}

func (p *parser) parseBracketPath() *Expr {
	start := p.offset
	p.offset++
	if p.acceptSymbol("[^") {
		prefix := &Expr{Op: OpPrefix, Offset: start, Text: p.parseKey()}
		p.expectSymbol("]")
		return prefix
	}
	var steps []fieldpath.Step
	for strings.HasPrefix(p.source[p.offset:], "[") {
		p.offset++
		p.rejectCurlyQuotes()
		stepStart := p.nextOffset()
		if p.acceptSymbol("*") {
			steps = append(steps, fieldpath.Step{Kind: fieldpath.StarStep, Key: "*"})
		} else if n, err := strconv.Atoi(p.acceptRun("-0123456789")); err == nil {
			steps = append(steps, fieldpath.Step{Kind: fieldpath.IndexStep, Key: strconv.Itoa(n), Index: n})
		} else {
			p.offset = stepStart
			steps = append(steps, fieldpath.Step{Key: p.parseKey()})
		}
		p.expectSymbol("]")
		p.checkPathLength(start, len(steps))
	}
	return p.newField(start, fieldpath.Path{Steps: steps})
}

func (p *parser) parseKey() string {
	stepStart := p.nextOffset()
	key, _ := p.acceptString()
	if key == "" {
		p.offset = stepStart
		p.failExpected("a key in quotes, an index or *")
	}
	return key
}
