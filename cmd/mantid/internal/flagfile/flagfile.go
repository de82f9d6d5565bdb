// Package flagfile sets a command's flags from an HCL file whose keys are the
// flags' names, so that a new flag needs no second declaration.
package flagfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/spf13/pflag"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/mantid-io/mantid/internal/plainhcl"
)

// Load sets the flags that the command line did not set, and returns the FILE:LINE of each by name. The file may not
// set excludedFlags. An empty path sets nothing. The error has a line for each problem.
func Load(flags *pflag.FlagSet, path string, excludedFlags ...string) (origins map[string]string, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	body, diags := plainhcl.Parse(text, path)
	if diags.HasErrors() {
		return nil, errors.Join(diags.Errs()...)
	}
	var schema hcl.BodySchema
	flags.VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(excludedFlags, f.Name) {
			schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: f.Name})
		}
	})
	content, diags := body.Content(&schema)
	errs, origins := diags.Errs(), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(content.Attributes)) {
		attr, flag := content.Attributes[name], flags.Lookup(name)
		value, diags := attr.Expr.Value(nil)
		errs = append(errs, diags.Errs()...)
		if diags.HasErrors() || flag.Changed {
			continue
		}
		origins[name] = fmt.Sprintf("%s:%d", path, attr.Range.Start.Line)
		if err := setFlag(flag, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %s: %w", origins[name], name, err))
		}
	}
	return origins, errors.Join(errs...)
}

// readFile reads at most one byte more than [plainhcl.MaxBytes].
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, plainhcl.MaxBytes+1))
}

func setFlag(flag *pflag.Flag, value cty.Value) error {
	list, takesList := flag.Value.(pflag.SliceValue)
	values := []cty.Value{value}
	if takesList && value.Type().IsTupleType() && !value.IsNull() {
		values = value.AsValueSlice()
	}
	var texts []string
	for _, v := range values {
		text, err := convert.Convert(v, cty.String)
		if err != nil || text.IsNull() {
			return fmt.Errorf("the value must be of the type %s", flag.Value.Type())
		}
		texts = append(texts, text.AsString())
	}
	if takesList {
		return list.Replace(texts)
	}
	if err := flag.Value.Set(texts[0]); err != nil {
		return fmt.Errorf("%q is no valid %s: %w", texts[0], flag.Value.Type(), err)
	}
	return nil
}
