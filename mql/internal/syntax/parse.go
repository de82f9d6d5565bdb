package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mantid-io/mantid/internal/window"
)

const (
	// MaxQueryBytes bounds the text of a query.
	MaxQueryBytes = 16 << 10

	maxDuration = 366 * 24 * time.Hour
	maxJoins    = 8
)

// parser is a recursive-descent parser, with a method for each rule of the grammar.
type parser struct {
	lexer
	query *Query
	// depth is the current nesting of expressions.
	depth int
	// operandEnd is the offset after the last operand.
	operandEnd int
	// instructionCount is the total size of the patterns so far, and callCount the number of calls.
	instructionCount, callCount int
}

// Parse parses a query. A mistake at a known offset is an [*Error].
func Parse(text string) (q *Query, err error) {
	if len(text) > MaxQueryBytes {
		return nil, fmt.Errorf("query is %d bytes, over the limit of %d", len(text), MaxQueryBytes)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("query is not UTF-8 text: save it as UTF-8")
	}
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *Error:
			q, err = nil, failure
		default:
			panic(failure)
		}
	}()
	source := strings.TrimPrefix(text, "\ufeff")
	source = strings.TrimRightFunc(source, func(r rune) bool { return r == ';' || unicode.IsSpace(r) })
	if strings.EqualFold(source, "true") || strings.EqualFold(source, "false") {
		source = "select * where " + source
	}
	q = &Query{Text: text, Source: source, From: []string{DefaultStream}, Limit: NoLimit}
	p := &parser{source: source, query: q}
	p.parseSelectList()
	p.parseClauses()
	q.Weight += estimateBaseWeight(q)
	return q, nil
}

func (p *parser) parseSelectList() {
	p.expectKeyword("select")
	p.query.SelectsDistinct = p.acceptDistinct()
	if !p.query.SelectsDistinct && p.acceptSymbol("*") {
		p.query.SelectsAll = true
		if !p.acceptSymbol(",") {
			return
		}
	}
	for more := true; more; more = p.acceptSymbol(",") {
		item := Item{Expr: p.checkPlacement(p.parseExpr(), allowAggregate|allowPrefix)}
		if p.acceptKeyword("as") {
			if item.Op == OpPrefix {
				p.failAt(item.Offset, "a prefix stands for many fields and cannot have one alias")
			}
			item.Alias = p.parseAlias()
		}
		p.query.Items = append(p.query.Items, item)
	}
}

// acceptDistinct consumes the keyword of "select distinct", unless that is a field's name.
func (p *parser) acceptDistinct() bool {
	start := p.offset
	if !p.acceptKeyword("distinct") {
		return false
	}
	isField := p.peekRest() == "" || strings.IndexAny(p.peekRest(), ",=<>") == 0 ||
		slices.ContainsFunc([]string{"as", "from", "where"}, p.isKeywordNext)
	if isField {
		p.offset = start
	} else if strings.HasPrefix(p.peekRest(), "*") {
		p.failAt(p.offset, `"select distinct" groups by its items: name them`)
	}
	return !isField
}

func (p *parser) parseAlias() string {
	p.rejectCurlyQuotes()
	start := p.nextOffset()
	name, ok := p.acceptString()
	if !ok {
		name = p.peekWord()
		p.offset += len(name)
	}
	if name == "" {
		p.failAt(start, `expected a name after "as"`)
	}
	if slices.Contains([]string{WindowKey, PartialKey, ApproximateKey}, name) {
		p.failAt(start, "%s is a name that Mantid sets on rows: choose another", name)
	}
	return name
}

// parseClauses accepts the clauses in any order, which never changes their meaning.
func (p *parser) parseClauses() {
	type clause struct {
		name  string
		parse func()
	}
	remaining := []clause{
		{"from", p.parseFrom},
		{"window", p.parseWindow},
		{"where", func() { p.query.Where = p.checkPlacement(p.parseCondition(), 0) }},
		{"group by", p.parseGroupBy},
		{"anomaly", p.parseAnomaly},
		{"having", func() { p.query.Having = p.checkPlacement(p.parseCondition(), allowAggregate) }},
		{"order by", p.parseOrderBy},
		{"limit", func() { p.query.Limit = p.parseCount("a whole number of rows", 0) }},
		{"sample", p.parseSample},
	}
	for p.peekRest() != "" {
		i := slices.IndexFunc(remaining, func(c clause) bool {
			return p.acceptKeyword(strings.TrimSuffix(c.name, " by"))
		})
		if i < 0 {
			var names strings.Builder
			for _, c := range remaining {
				names.WriteString(c.name + ", ")
			}
			p.failExpected(names.String() + "or the end of the query")
		}
		if strings.HasSuffix(remaining[i].name, " by") {
			p.expectKeyword("by")
		}
		remaining[i].parse()
		remaining = slices.Delete(remaining, i, i+1)
	}
}

func (p *parser) parseFrom() {
	p.query.From = p.parseStreams()
	for p.acceptKeyword("join") {
		clause := Join{Streams: p.parseStreams()}
		clause.Interval = p.parseDuration(`how far apart joined events may be, as in "10 seconds"`)
		p.expectKeyword("on")
		clause.LeftKey = p.parseField().Path
		clause.RightKey = clause.LeftKey
		if p.acceptSymbol("==") || p.acceptSymbol("=") {
			clause.RightKey = p.parseField().Path
		}
		p.query.Joins = append(p.query.Joins, clause)
		if len(p.query.Joins) > maxJoins {
			p.failAt(p.offset, "a query may have at most %d joins", maxJoins)
		}
	}
}

func (p *parser) parseStreams() []string {
	var names []string
	for more := true; more; more = p.acceptSymbol(",") {
		p.rejectCurlyQuotes()
		name, ok := p.acceptString()
		if !ok {
			name = p.peekRest()
			if end := strings.IndexFunc(name, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }); end >= 0 {
				name = name[:end]
			}
			name = strings.TrimSuffix(name, "--") // a comment
			if trimmed := strings.TrimRight(name, ";"); isTerminator(p.peekRest()[len(trimmed):]) {
				name = trimmed
			}
			p.offset += len(name)
		}
		if name == "" {
			p.failExpected("a stream's name")
		}
		names = append(names, StreamName(name))
	}
	return names
}

// StreamName returns [DefaultStream] for one of its aliases, and otherwise name.
func StreamName(name string) string {
	if strings.EqualFold(name, "stream") || strings.EqualFold(name, "observable") {
		return DefaultStream
	}
	return name
}

func (p *parser) parseWindow() {
	w := &p.query.Window
	if p.acceptSymbol("|") {
		w.Count = p.parseCount("a number of events, 1 or more", 1)
		p.expectSymbol("|")
		return
	}
	w.Size = p.parseDuration(`a window's length, as in "10s" or "|100|"`)
	w.Slide = w.Size
	start := p.nextOffset()
	if strings.IndexAny(p.peekRest(), "0123456789.") == 0 {
		w.Slide = p.parseDuration("the time between windows")
	}
	if w.Size > window.MaxOverlap*w.Slide {
		p.failAt(start, "each event would fall in over %d windows, the limit: open them less often", window.MaxOverlap)
	}
}

func (p *parser) parseGroupBy() {
	for more := true; more; more = p.acceptSymbol(",") {
		if p.isKeywordNext("all") {
			p.query.Warnf(`all is read as the name of a field: list the grouping keys, as in "group by 1, 2"`)
		}
		p.query.GroupBy = append(p.query.GroupBy, p.parseKeyExpr(0))
	}
}

// parseKeyExpr parses an element of "group by" or "order by". A literal there must be a position in the select list.
func (p *parser) parseKeyExpr(rules placement) *Expr {
	e := p.checkPlacement(p.parseExpr(), rules)
	if !e.IsConstant() {
		return e
	}
	position, err := strconv.Atoi(string(e.Literal))
	switch {
	case err != nil:
		p.offset = e.Offset
		p.failExpected("a field's name, an expression or a position in the select list")
	case p.query.SelectsAll:
		p.failAt(e.Offset, "a position cannot be used with select *: name the field")
	case position < 1 || position > len(p.query.Items):
		p.failAt(e.Offset, "the select list has no item %d: expected 1 to %d", position, len(p.query.Items))
	}
	return e
}

func (p *parser) parseAnomaly() {
	p.expectKeyword("mad")
	operand := p.checkPlacement(p.parseAnomalyOperand(), allowAggregate)
	if operand.IsConstant() {
		p.offset = operand.Offset
		p.failExpected("a field's name")
	}
	p.query.Weight += operandBytes
	p.query.Anomaly = &Anomaly{
		Operand: operand,
		Step:    p.parseNumber("the step by which the estimate moves"),
		Factor:  p.parseNumber("the multiple of the estimate that is anomalous"),
	}
}

// parseAnomalyOperand takes no operator outside a word or parentheses, since the step that follows may have a sign.
func (p *parser) parseAnomalyOperand() *Expr {
	if p.peekOperandWord() == p.peekWord() {
		return p.parsePrimary()
	}
	return p.parseSum()
}

func (p *parser) parseOrderBy() {
	for more := true; more; more = p.acceptSymbol(",") {
		key := SortKey{Expr: p.parseKeyExpr(allowAggregate)}
		key.IsDescending = !p.acceptKeyword("asc") && p.acceptKeyword("desc")
		p.query.OrderBy = append(p.query.OrderBy, key)
	}
}
