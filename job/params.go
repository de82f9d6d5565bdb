package job

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/workerapi"
)

// declareParameter returns the parsed value of a parameter, or defaultValue. expectedFormat is for the error message.
func (j *Job) declareParameter[T any](
	name string, defaultValue T, usage, expectedFormat string, parse func(string) (T, error),
) T {
	if j.findParameter(name) == nil {
		parameter := workerapi.Parameter{Name: name, Usage: usage, Default: fmt.Sprint(defaultValue)}
		j.declaredParameters = append(j.declaredParameters, parameter)
	}
	text, isSet := j.parameterValues[name]
	if !isSet {
		return defaultValue
	}
	value, err := parse(text)
	if err != nil {
		j.Errorf("parameter %s is %.100q: expected %s", name, j.redactor.Replace(text), expectedFormat)
		return defaultValue
	}
	return value
}

// findParameter returns nil if no parameter of that name is declared.
func (j *Job) findParameter(name string) *workerapi.Parameter {
	index := slices.IndexFunc(j.declaredParameters, func(p workerapi.Parameter) bool { return p.Name == name })
	if index < 0 {
		return nil
	}
	return &j.declaredParameters[index]
}

func withTrimSpace[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) { return parse(strings.TrimSpace(text)) }
}

// String declares a parameter and returns its value. A job that is given a
// parameter that it does not declare, or a value of the wrong type, does not start.
// Those named "mantis.*" are for the masters, and need no declaration.
func (j *Job) String(name, defaultValue, usage string) string {
	return j.declareParameter(name, defaultValue, usage, "text", func(text string) (string, error) { return text, nil })
}

// Required is [Job.String] for a parameter with no default.
func (j *Job) Required(name, usage string) string {
	value := j.String(name, "", usage)
	j.findParameter(name).Required = true
	if value == "" {
		j.Errorf("parameter %s is missing: %s", name, usage)
	}
	return value
}

// List is [Job.String] for values separated by commas, spaces or line breaks.
func (j *Job) List(name, defaultValue, usage string) []string {
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' || r == '\n' }
	return strings.FieldsFunc(j.String(name, defaultValue, usage), isSeparator)
}

// Int is [Job.String] for an integer.
func (j *Job) Int(name string, defaultValue int, usage string) int {
	return j.declareParameter(name, defaultValue, usage, "a whole number", withTrimSpace(strconv.Atoi))
}

// Float is [Job.String] for a number.
func (j *Job) Float(name string, defaultValue float64, usage string) float64 {
	return j.declareParameter(name, defaultValue, usage, "a number", withTrimSpace(func(text string) (float64, error) {
		f, err := strconv.ParseFloat(text, 64)
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return 0, strconv.ErrRange
		}
		return f, err
	}))
}

// Bool is [Job.String] for true or false.
func (j *Job) Bool(name string, defaultValue bool, usage string) bool {
	return j.declareParameter(name, defaultValue, usage, "true or false", withTrimSpace(strconv.ParseBool))
}

// Duration is [Job.String] for a duration such as "90s".
func (j *Job) Duration(name string, defaultValue time.Duration, usage string) time.Duration {
	const expectedFormat = "a period with its unit, such as 90s"
	return j.declareParameter(name, defaultValue, usage, expectedFormat, withTrimSpace(time.ParseDuration))
}

func (j *Job) formatParameterNames() string {
	var names []string
	for _, p := range j.declaredParameters {
		names = append(names, p.Name)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
