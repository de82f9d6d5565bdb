package nomad

import (
	"context"
	"fmt"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"
)

// The node attributes that decide whether a node can run workers at all.
const (
	kernelAttribute           = "kernel.name"
	architectureAttribute     = "cpu.arch"
	consulDatacenterAttribute = "consul.datacenter"
)

// requireAttribute restricts a job to the nodes on which an attribute has a value.
func requireAttribute(job *nomadapi.Job, attribute, value string) {
	job.Constrain(nomadapi.NewConstraint("${attr."+attribute+"}", "=", value))
}

// requirePlatform restricts a job to the nodes that can execute its binary. Nomad's attributes use Go's names.
func (b jobBuilder) requirePlatform(job *nomadapi.Job) {
	kernel, architecture, _ := strings.Cut(b.cfg.Platform, "/")
	requireAttribute(job, kernelAttribute, kernel)
	requireAttribute(job, architectureAttribute, architecture)
}

// requireConsulDatacenter restricts a job to the masters' Consul datacenter, the only one that discovery queries.
func (b jobBuilder) requireConsulDatacenter(ctx context.Context, job *nomadapi.Job) {
	if b.cfg.ConsulDatacenter == nil {
		return
	}
	if datacenter := b.cfg.ConsulDatacenter(ctx); datacenter != "" {
		requireAttribute(job, consulDatacenterAttribute, datacenter)
	}
}

// buildNodeFilter returns the filter expression for the nodes that have the attributes that a job requires.
// It is empty for a job that was registered without such constraints.
func buildNodeFilter(job *nomadapi.Job) string {
	var terms []string
	for _, constraint := range job.Constraints {
		attribute, isAttribute := strings.CutPrefix(constraint.LTarget, "${attr.")
		if isAttribute && constraint.Operand == "=" {
			attribute = strings.TrimSuffix(attribute, "}")
			term := fmt.Sprintf("%[1]q in Attributes and Attributes[%[1]q] == %q", attribute, constraint.RTarget)
			terms = append(terms, term)
		}
	}
	return strings.Join(terms, " and ")
}
