package api

import (
	"regexp"
	"sync"
)

const maxClusterName = 128

// clusterName is Mantis's alphabet. It has no brace, so no name can spell a Nomad interpolation or a template action.
var clusterName = regexp.MustCompile(`^[A-Za-z0-9_.*+:@&=,!~';-][A-Za-z0-9_.*+:@&=,!~';$-]*$`)

// ValidateClusterName returns a 400 that names field, unless name is a valid cluster name.
func ValidateClusterName(field, name string) error {
	switch {
	case name == "":
		return newFieldError(field, "a cluster name is required")
	case len(name) > maxClusterName:
		return newFieldError(field, "the name has %d bytes; the limit is %d", len(name), maxClusterName)
	case !clusterName.MatchString(name) || name == "." || name == "..":
		return newFieldError(field, "%q is not a cluster name; use ASCII letters, digits and -_.*$+:@&=,!~'; with no $ first",
			name)
	}
	return nil
}

// compileLazily compiles a pattern at its first use. Counted repeats are costly, and every application that publishes
// would pay at its start.
func compileLazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
