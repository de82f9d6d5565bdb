// Package plainhcl parses HCL that holds settings. It refuses what would let a
// small file take the whole stack or memory to parse or to evaluate.
package plainhcl

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

const (
	// MaxBytes bounds a file.
	MaxBytes = 1 << 20
	// The parser recurses for each level, and for each operator.
	maxLevels, maxOperators = 64, 1000
	// A number is worked out, and written, with all its digits.
	maxNumberBytes, maxExponent = 400, 1024
)

// Parse is [hclsyntax.ParseConfig] within the limits.
func Parse(text []byte, path string) (*hclsyntax.Body, hcl.Diagnostics) {
	if len(text) > MaxBytes {
		return nil, refuse(hcl.Range{Filename: path, Start: hcl.InitialPos, End: hcl.InitialPos},
			"the file is over the limit of %d bytes", MaxBytes)
	}
	tokens, _ := hclsyntax.LexConfig(text, path, hcl.InitialPos) // the parser reports these too
	if diags := checkTokens(tokens); diags != nil {
		return nil, diags
	}
	file, diags := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags
	}
	body, check := file.Body.(*hclsyntax.Body), new(checker)
	_ = hclsyntax.Walk(body, check) // it keeps its own
	return body, check.diags
}

func refuse(at hcl.Range, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: fmt.Sprintf(format, args...), Subject: &at}}
}

func checkTokens(tokens hclsyntax.Tokens) hcl.Diagnostics {
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenTemplateControl:
			depth, operators = depth+1, operators+1
		case hclsyntax.TokenMinus,
			hclsyntax.TokenBang,
			hclsyntax.TokenQuestion,
			hclsyntax.TokenStar,
			hclsyntax.TokenPlus,
			hclsyntax.TokenSlash,
			hclsyntax.TokenPercent,
			hclsyntax.TokenAnd,
			hclsyntax.TokenOr,
			hclsyntax.TokenEqualOp,
			hclsyntax.TokenNotEqual,
			hclsyntax.TokenLessThan,
			hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan,
			hclsyntax.TokenGreaterThanEq:
			operators++
		case hclsyntax.TokenNumberLit:
			if len(token.Bytes) > maxNumberBytes {
				return refuse(token.Range, "the number is over the limit of %d digits; put text in quotes", maxNumberBytes)
			}
		}
		if depth > maxLevels {
			return refuse(token.Range, "this is nested over the limit of %d levels", maxLevels)
		} else if operators > maxOperators {
			return refuse(token.Range, "the file is over the limit of %d operators; write the values out", maxOperators)
		}
	}
	return nil
}

// checker goes from the leaves up and stops at the first fault, so it evaluates only what it has found harmless.
type checker struct{ diags hcl.Diagnostics }

func (c *checker) Enter(node hclsyntax.Node) hcl.Diagnostics {
	if _, loop := node.(*hclsyntax.ForExpr); loop && c.diags == nil {
		c.diags = refuse(node.Range(), "this file can have no loop; write the values out, and write %%{ in text as %%%%{")
	}
	return nil
}

func (c *checker) Exit(node hclsyntax.Node) hcl.Diagnostics {
	switch e := node.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.Number {
			c.number(e)
		}
	case *hclsyntax.UnaryOpExpr:
		c.number(e.Val)
	case *hclsyntax.BinaryOpExpr:
		c.number(e.LHS)
		c.number(e.RHS)
		c.number(e)
	}
	return nil
}

// number checks a value that is a number, or text that would be taken for one.
func (c *checker) number(e hclsyntax.Expression) {
	if c.diags != nil {
		return
	}
	value, _ := e.Value(nil) // whoever uses the value reports its faults
	if n, err := convert.Convert(value, cty.Number); err == nil && n.IsKnown() && !n.IsNull() {
		if exponent := n.AsBigFloat().MantExp(nil); exponent > maxExponent || exponent < -maxExponent {
			c.diags = refuse(e.Range(), "the number is out of range; put text in quotes")
		}
	}
}
