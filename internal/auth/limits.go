package auth

import (
	"slices"
	"strings"
)

// Limits confine a caller to what they name. With no name at all, there is no limit.
// A name that ends with * stands for all that begin with the rest.
type Limits struct {
	Apps     []string `json:"apps,omitempty"`
	Streams  []string `json:"streams,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
}

// Limited reports whether there is any limit.
func (l Limits) Limited() bool { return len(l.Apps)+len(l.Streams)+len(l.Clusters) > 0 }

func matchesAny(names []string, name string) bool {
	return slices.ContainsFunc(names, func(allowed string) bool {
		prefix, isPattern := strings.CutSuffix(allowed, "*")
		return name == allowed || isPattern && strings.HasPrefix(name, prefix)
	})
}

// HasCluster reports whether a cluster and its jobs are within the limits.
func (l Limits) HasCluster(name string) bool { return !l.Limited() || matchesAny(l.Clusters, name) }

// HasApp reports whether some events of an application are within the limits.
// "" stands for all applications.
func (l Limits) HasApp(name string) bool {
	return !l.Limited() || matchesAny(l.Apps, name) || len(l.Apps) == 0 && len(l.Streams) > 0
}

// HasStream reports whether some events of a stream are within the limits.
func (l Limits) HasStream(name string) bool {
	return !l.Limited() || matchesAny(l.Streams, name) || len(l.Streams) == 0 && len(l.Apps) > 0
}

// Intersect returns what both l and other allow. ownCluster is a cluster that both allow. It keeps the result from
// being empty, which would mean no limit.
func (l Limits) Intersect(other Limits, ownCluster string) Limits {
	if !l.Limited() {
		return other
	} else if !other.Limited() {
		return l
	}
	orWildcard := func(l Limits, names []string) []string {
		if len(names) == 0 && len(l.Apps)+len(l.Streams) > 0 {
			return []string{"*"}
		}
		return names
	}
	common := Limits{
		Apps:     intersectNames(orWildcard(l, l.Apps), orWildcard(other, other.Apps)),
		Streams:  intersectNames(orWildcard(l, l.Streams), orWildcard(other, other.Streams)),
		Clusters: intersectNames(l.Clusters, other.Clusters),
	}
	switch {
	case len(common.Apps) == 0 || len(common.Streams) == 0:
		common.Apps, common.Streams = nil, nil
	case slices.Contains(common.Apps, "*"):
		common.Apps = nil
	case slices.Contains(common.Streams, "*"):
		common.Streams = nil
	}
	if !common.Limited() {
		common.Clusters = []string{ownCluster}
	}
	return common
}

// intersectNames keeps the names of each list that the other allows all of.
func intersectNames(a, b []string) (names []string) {
	allows := func(list []string, name string) bool {
		prefix, isPattern := strings.CutSuffix(name, "*")
		return slices.ContainsFunc(list, func(wider string) bool {
			widerPrefix, isWiderPattern := strings.CutSuffix(wider, "*")
			return isWiderPattern && strings.HasPrefix(prefix, widerPrefix) || !isPattern && wider == name
		})
	}
	for _, name := range slices.Concat(a, b) {
		if allows(a, name) && allows(b, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Scope lists the names, for messages.
func (l Limits) Scope() string {
	var parts []string
	for i, names := range [][]string{l.Apps, l.Streams, l.Clusters} {
		if len(names) > 0 {
			parts = append(parts, []string{"apps ", "streams ", "clusters "}[i]+strings.Join(names, ","))
		}
	}
	return strings.Join(parts, "; ")
}
