package cookbook

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// CompareRows returns an error unless actual and expected have the same JSON rows, in any order. It ignores nulls and
// the members that begin with "@". Numbers may differ by rounding, or by 1% in a row that is approximate.
func CompareRows(actual, expected []string) error {
	actualRows, err := decodeRows(actual)
	if err != nil {
		return err
	}
	expectedRows, err := decodeRows(expected)
	if err != nil {
		return err
	}
	if len(actual) != len(expected) {
		return fmt.Errorf("got %d rows, expected %d:\n%.500s\n%.500s",
			len(actual), len(expected), fmt.Sprint(actual), fmt.Sprint(expected))
	}
	for i, row := range actualRows {
		tolerance := 1e-9
		if strings.Contains(actual[i], `"@approximate":true`) {
			tolerance = 0.01
		}
		index := slices.IndexFunc(expectedRows, func(other map[string]any) bool { return IsClose(row, other, tolerance) })
		if index < 0 {
			return fmt.Errorf("the row %s is not among the expected %.1000s", actual[i], fmt.Sprint(expected))
		}
		expectedRows = slices.Delete(expectedRows, index, index+1)
	}
	return nil
}

func decodeRows(lines []string) ([]map[string]any, error) {
	rows := make([]map[string]any, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal([]byte(line), &rows[i]); err != nil {
			return nil, fmt.Errorf("decode the row %q: %w", line, err)
		}
		maps.DeleteFunc(rows[i], func(key string, v any) bool { return v == nil || strings.HasPrefix(key, "@") })
	}
	return rows, nil
}

// IsClose reports whether two decoded JSON values without lists are equal, with a relative tolerance for numbers.
func IsClose(actual, expected any, tolerance float64) bool {
	switch expected := expected.(type) {
	case float64:
		number, isNumber := actual.(float64)
		return isNumber && math.Abs(number-expected) <= tolerance*max(math.Abs(expected), 1e-3)
	case map[string]any:
		object, isObject := actual.(map[string]any)
		return isObject && maps.EqualFunc(object, expected, func(a, b any) bool { return IsClose(a, b, tolerance) })
	}
	return actual == expected
}
