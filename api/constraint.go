package api

import (
	"cmp"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
)

// Mantis's constraints. The last three are AWS machine families.
const (
	// UniqueHost puts a stage's workers on different hosts.
	UniqueHost = "UniqueHost"
	// ExclusiveHost gives each worker a host with no other worker of any job.
	ExclusiveHost = "ExclusiveHost"
	// ZoneBalance spreads a stage evenly over datacenters.
	ZoneBalance = "ZoneBalance"
)

var constraintNames = []string{UniqueHost, ExclusiveHost, ZoneBalance, "M3Cluster", "M4Cluster", "M5Cluster"}

// Constraint is one of Nomad's own, such as {"${meta.rack}", "=", "r1"}.
type Constraint struct {
	Attribute string `json:"attribute"`
	Operator  string `json:"operator"` // default: =
	Value     string `json:"value"`
}

var (
	nodeAttribute = compileLazily(`^\$\{(attr|meta|node)\.[A-Za-z0-9_.-]{1,200}\}$`)
	nomadName     = compileLazily(`^[A-Za-z0-9_.*-]{1,128}$`)
	operators     = []string{
		"=", "!=", "<", "<=", ">", ">=", "regexp", "version", "semver", "set_contains", "set_contains_any",
		"is_set", "is_not_set", "distinct_hosts", "distinct_property",
	}
)

func (c Constraint) validate(field string) error {
	switch {
	case (c.Operator != "distinct_hosts" || c.Attribute != "") && !nodeAttribute().MatchString(c.Attribute):
		return newFieldError(field+".attribute",
			"%.60q is not a node's attribute, such as ${attr.kernel.name}, ${meta.rack} or ${node.class}", c.Attribute)
	case strings.Contains(c.Value, "${") || len(c.Value) > 1000:
		return newFieldError(field+".value", "must be plain text of at most 1,000 bytes, with no ${")
	case c.Value == "" && !strings.HasPrefix(c.Operator, "is_") && !strings.HasPrefix(c.Operator, "distinct_"):
		return checkRequired(field+".value", "")
	case c.Operator == "regexp":
		// Compiled, a short pattern can take megabytes.
		if _, err := syntax.Parse(c.Value, syntax.Perl); err != nil {
			return newFieldError(field+".value", "%v", err)
		}
	}
	return checkOneOf(field+".operator", c.Operator, operators...)
}

func (s Stage) validatePlacement(field string) (err error) {
	for _, name := range s.HardConstraints {
		err = cmp.Or(err, checkRequired(field+".hardConstraints", name),
			checkOneOf(field+".hardConstraints", name, constraintNames...))
	}
	for _, name := range s.SoftConstraints {
		err = cmp.Or(err, checkRequired(field+".softConstraints", name),
			checkOneOf(field+".softConstraints", name, constraintNames...))
	}
	for i, c := range s.Constraints {
		err = cmp.Or(err, c.validate(fmt.Sprintf("%s.constraints[%d]", field, i)))
	}
	return err
}

func (s SchedulingInfo) validatePlacement(field string) error {
	if i := slices.IndexFunc(s.Datacenters, func(name string) bool { return !nomadName().MatchString(name) }); i >= 0 {
		return newFieldError(field+".datacenters", "%.60q is not a name of letters, digits and _.-, or a pattern with *",
			s.Datacenters[i])
	}
	if s.NodePool != "" && (!nomadName().MatchString(s.NodePool) || strings.ContainsAny(s.NodePool, ".*")) {
		return newFieldError(field+".nodePool", "%.60q is not a name of letters, digits, _ and -", s.NodePool)
	}
	return nil
}
