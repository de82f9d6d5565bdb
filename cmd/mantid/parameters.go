package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

// addParameterFlags adds -p and --secret, and returns a function that parses them.
func addParameterFlags(cmd *cobra.Command, usage string) func() ([]api.Pair, error) {
	plain := cmd.Flags().StringArrayP("param", "p", nil, usage)
	secret := cmd.Flags().StringArray("secret", nil,
		"a parameter that only the job's workers may see, as name=value or name=@FILE; repeatable")
	return func() ([]api.Pair, error) {
		parameters, err := parsePairs("parameter", *plain)
		if err != nil {
			return nil, fmt.Errorf("-p %w", err)
		}
		for _, text := range *secret {
			name, value, ok := strings.Cut(text, "=")
			if !ok {
				return nil, errors.New("--secret: write it as name=value or name=@FILE") // the text may be the secret itself
			}
			if path, inFile := strings.CutPrefix(value, "@"); inFile {
				data, err := os.ReadFile(path)
				if err != nil {
					return nil, fmt.Errorf("--secret %s: %w", name, err)
				}
				value = strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
			}
			parameters = append(parameters, api.Pair{Name: name, Value: value, Secret: true})
		}
		return parameters, checkUniqueNames("parameter", parameters)
	}
}

// parsePairs reads arguments of the form name=value. The result is never nil.
func parsePairs(label string, texts []string) ([]api.Pair, error) {
	pairs := []api.Pair{}
	for _, text := range texts {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return nil, fmt.Errorf("%q: write a %s as name=value", text, label)
		}
		pairs = append(pairs, api.Pair{Name: name, Value: value})
	}
	return pairs, checkUniqueNames(label, pairs)
}

func checkUniqueNames(label string, pairs []api.Pair) error {
	seen := map[string]bool{}
	for _, p := range pairs {
		if seen[p.Name] {
			return fmt.Errorf("%s %q is given twice: give each name one value", label, p.Name)
		}
		seen[p.Name] = true
	}
	return nil
}

func overridePairs(base, overrides []api.Pair) []api.Pair {
	for _, p := range overrides {
		base = append(removePairs(base, p.Name), p)
	}
	return base
}

func removePairs(pairs []api.Pair, names ...string) []api.Pair {
	return slices.DeleteFunc(pairs, func(p api.Pair) bool { return slices.Contains(names, p.Name) })
}
