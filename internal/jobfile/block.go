package jobfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/mantid-io/mantid/internal/plainhcl"
)

const maxErrors = 10

// decoder is what the blocks of one file share.
type decoder struct {
	source    []byte
	positions positions
	diags     hcl.Diagnostics
}

// block decodes an HCL body. Each key that is looked up is added to its schema, and any other key is an error.
type block struct {
	*decoder
	body     *hclsyntax.Body
	location hcl.Range
	label    string
	path     string // in JSON, of the object that it fills
	schema   hcl.BodySchema
}

func (f *File) decodeHCL(text []byte) error {
	// A heredoc would keep the carriage returns of a file that was checked out on Windows.
	d := &decoder{
		source: []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))), positions: positions{},
	}
	body, diags := plainhcl.Parse(d.source, f.path)
	if diags.HasErrors() {
		return joinDiagnostics(f.path, diags[:1]) // the rest follow from it
	}
	root, clusters := &block{decoder: d, body: body}, 0
	if slices.ContainsFunc(root.body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == "job" }) {
		return fmt.Errorf(`%s is a Nomad job; pass it to "nomad job run", or write a block such as: cluster "NAME" { ... }`,
			f.path)
	}
	root.read(func(root *block) {
		root.decodeBlocks("cluster", "name", func(int, string) string { return "jobDefinition" }, func(b *block) {
			clusters++
			if clusters > 1 {
				b.addError(b.location, "a file defines one cluster; move this one to a file of its own")
			}
			f.decodeCluster(b)
		})
	})
	f.positions = d.positions
	if clusters == 0 && !d.diags.HasErrors() {
		return fmt.Errorf(`%s defines no cluster; write a block such as: cluster "NAME" { ... }`, f.path)
	}
	return joinDiagnostics(f.path, d.diags)
}

// joinDiagnostics returns an error with one line for each of the first maxErrors diagnostics, or nil if there are none.
func joinDiagnostics(path string, diags hcl.Diagnostics) error {
	slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int { return a.Subject.Start.Byte - b.Subject.Start.Byte })
	var errs []error
	for _, d := range diags[:min(len(diags), maxErrors)] {
		text := d.Summary
		if d.Detail != "" {
			text += ": " + d.Detail
		}
		errs = append(errs, fmt.Errorf("%s:%d: %s", path, d.Subject.Start.Line, text))
	}
	return errors.Join(errs...)
}

func (d *decoder) addError(at hcl.Range, format string, args ...any) {
	d.diags = append(d.diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: fmt.Sprintf(format, args...), Subject: &at,
	})
}

// addDiagnostics records diags, and reports whether they are free of errors.
func (d *decoder) addDiagnostics(diags hcl.Diagnostics) bool {
	d.diags = append(d.diags, diags...)
	return !diags.HasErrors()
}

func (b *block) read(fill func(*block)) {
	fill(b)
	_, diags := b.body.Content(&b.schema)
	b.addDiagnostics(diags)
}

func (b *block) require(key string) {
	if b.body.Attributes[key] == nil {
		b.addError(b.location, "the argument %q is missing from this block", key)
	}
}

// getAttribute returns the expression that sets a field, or nil.
func (b *block) getAttribute(key, field string) hcl.Expression {
	b.schema.Attributes = append(b.schema.Attributes, hcl.AttributeSchema{Name: key})
	a := b.body.Attributes[key]
	if a == nil {
		return nil
	}
	b.positions[b.path+"."+field] = position{key, a.NameRange.Start.Line}
	return a.Expr
}

// listBlocks returns the nested blocks of a kind. label is the name of their one label, or is empty if they have none.
func (b *block) listBlocks(kind, label string) (found []*hclsyntax.Block) {
	header := hcl.BlockHeaderSchema{Type: kind}
	if label != "" {
		header.LabelNames = []string{label}
	}
	b.schema.Blocks = append(b.schema.Blocks, header)
	for _, inner := range b.body.Blocks {
		if inner.Type == kind && len(inner.Labels) == len(header.LabelNames) {
			found = append(found, inner)
		}
	}
	return found
}

// decodeBlocks calls fill for every nested block of a kind. No two may have the same path.
func (b *block) decodeBlocks(kind, label string, path func(i int, label string) string, fill func(*block)) {
	seen := map[string]int{}
	for i, found := range b.listBlocks(kind, label) {
		inner, name := &block{decoder: b.decoder, body: found.Body, location: found.TypeRange}, kind
		if label != "" {
			inner.label, name = found.Labels[0], fmt.Sprintf("%s %q", kind, found.Labels[0])
		}
		inner.path = path(i, inner.label)
		if first, again := seen[inner.path+name]; again {
			b.addError(inner.location, "%s is given twice, first on line %d; keep one", name, first)
			continue
		}
		seen[inner.path+name], b.positions[inner.path] = inner.location.Start.Line, position{name, inner.location.Start.Line}
		inner.read(fill)
	}
}

func (b *block) decodeBlock(kind, path string, fill func(*block)) {
	b.decodeBlocks(kind, "", func(int, string) string { return path }, fill)
}

func (b *block) decodeStages(field string, fill func(s *block, number int)) {
	highest := 0
	b.decodeBlocks("stage", "number", func(_ int, label string) string { return b.path + "." + field + "." + label },
		func(s *block) {
			n, _ := strconv.Atoi(s.label)
			if n < 1 || strconv.Itoa(n) != s.label {
				s.addError(s.location, `stage %q: a stage's label is its number, from "1"`, s.label)
			}
			fill(s, n)
			// A gap in the stage numbers is reported at the highest stage.
			if n > highest {
				highest, b.positions[b.path+"."+field] = n, b.positions[s.path]
			}
		})
}
