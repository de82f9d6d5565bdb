package jobfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/mantid-io/mantid/api"
)

// decodeValue sets what to points to, if the block has the key, and returns the expression or nil.
func (b *block) decodeValue(key, field string, to any) hcl.Expression {
	expr := b.getAttribute(key, field)
	if expr != nil {
		b.decode(expr, to)
	}
	return expr
}

func (d *decoder) decode(expr hcl.Expression, to any) bool {
	_, ok := d.evaluate(expr)
	return ok && d.addDiagnostics(gohcl.DecodeExpression(expr, nil, to))
}

func (d *decoder) evaluate(expr hcl.Expression) (cty.Value, bool) {
	if names := expr.Variables(); len(names) > 0 {
		d.addError(names[0].SourceRange(),
			"%s is not a value, and job files have no variables; put text in quotes, and write ${ in it as $${",
			d.getSourceText(names[0].SourceRange()))
		return cty.NilVal, false
	}
	value, diags := expr.Value(nil)
	return value, d.addDiagnostics(diags)
}

func (d *decoder) getSourceText(at hcl.Range) string { return string(at.SliceBytes(d.source)) }

func (b *block) decodeString(key, field string, to *string) {
	if expr := b.getAttribute(key, field); expr != nil {
		*to, _ = b.decodeText(expr)
	}
}

// decodeText keeps a bare number as it is spelt, so that version 1.10 is not 1.1.
func (d *decoder) decodeText(expr hcl.Expression) (text string, ok bool) {
	if literal, is := expr.(*hclsyntax.LiteralValueExpr); is && literal.Val.Type() == cty.Number {
		return d.getSourceText(expr.Range()), true
	}
	ok = d.decode(expr, &text)
	return text, ok
}

// decodeNodeAttribute takes "${meta.rack}" as text, as Nomad's own job files do.
func (b *block) decodeNodeAttribute(key, field string, to *string) {
	expr := b.getAttribute(key, field)
	if wrap, is := expr.(*hclsyntax.TemplateWrapExpr); is {
		*to = "${" + b.getSourceText(wrap.Wrapped.Range()) + "}"
	} else if expr != nil {
		*to, _ = b.decodeText(expr)
	}
}

func (b *block) decodeDuration(key, field string, unit time.Duration, to *int64) {
	expr := b.getAttribute(key, field)
	if expr == nil {
		return
	}
	text, ok := b.decodeText(expr)
	d, err := time.ParseDuration(text)
	if ok && (err != nil || d%unit != 0) {
		b.addError(expr.Range(), `%s: %q is not a period such as "90s" or "5m", in steps of %v`, key, text, unit)
	}
	*to = int64(d / unit)
}

type entry struct {
	name  string
	value hcl.Expression
}

// listEntries returns user-defined keys in order, from `key = { ... }` or, as Nomad's meta and env allow, `key { ...
// }`.
func (b *block) listEntries(key, field string) (all []entry) {
	if expr := b.getAttribute(key, field); expr != nil {
		items, diags := hcl.ExprMap(expr)
		b.addDiagnostics(diags)
		for _, item := range items {
			name := b.getSourceText(item.Key.Range()) // such as kafka.topic, with no quotes
			if _, diags := hcl.AbsTraversalForExpr(item.Key); diags.HasErrors() {
				name, _ = b.decodeText(item.Key)
			}
			all = append(all, entry{name, item.Value})
		}
	}
	for _, inner := range b.listBlocks(key, "") {
		attributes, diags := inner.Body.JustAttributes()
		b.addDiagnostics(diags)
		for _, a := range slices.SortedFunc(maps.Values(attributes), func(a, b *hcl.Attribute) int {
			return a.Range.Start.Byte - b.Range.Start.Byte
		}) {
			all = append(all, entry{a.Name, a.Expr})
		}
	}
	seen := map[string]bool{}
	for _, e := range all {
		if seen[e.name] {
			b.addError(e.value.Range(), "%s: %q is given twice; keep one", key, e.name)
		}
		seen[e.name] = true
	}
	return all
}

func (b *block) decodePairs(key, field string) (pairs []api.Pair) {
	for i, e := range b.listEntries(key, field) {
		value, _ := b.decodeText(e.value)
		pairs = append(pairs, api.Pair{Name: e.name, Value: value})
		b.positions[fmt.Sprintf("%s.%s[%d]", b.path, field, i)] = position{key, e.value.Range().Start.Line}
	}
	return pairs
}

// decodeObject returns entries of any type as JSON, or nil if there is none.
func (b *block) decodeObject(key, field string) json.RawMessage {
	values := map[string]ctyjson.SimpleJSONValue{}
	for _, e := range b.listEntries(key, field) {
		if value, ok := b.evaluate(e.value); ok {
			values[e.name] = ctyjson.SimpleJSONValue{Value: value}
		}
	}
	if len(values) == 0 {
		return nil
	}
	text, err := json.Marshal(values)
	if err != nil {
		b.addError(b.location, "%s: %v", key, err)
	}
	return text
}
