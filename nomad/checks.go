package nomad

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Node describes a Nomad client node for `mantid doctor`.
type Node struct {
	Name     string
	Version  string
	Platform string // as GOOS/GOARCH
	// ConsulVersion, ConsulAgent and ConsulDatacenter are empty if the node has found no Consul.
	ConsulVersion, ConsulAgent, ConsulDatacenter string
	// DriverProblem says why the scheduler's driver is not usable there.
	DriverProblem string
	// IP is the address that its workers get.
	IP    string
	MBits int
	// NetworkDevices are the sorted names of the devices whose bandwidth Nomad offers, each separately.
	NetworkDevices []string
}

// Inspector makes the checks of `mantid doctor`.
type Inspector struct {
	agent
	builder jobBuilder
}

// Inspector returns one that shares the scheduler's settings and connections.
func (s *Scheduler) Inspector() Inspector { return Inspector{s.agent, s.builder} }

// Ping returns nil if Nomad answers and has a leader. It needs no token.
func (in Inspector) Ping(ctx context.Context) error {
	var leader string
	_, err := in.client.Raw().Query("/v1/status/leader", &leader, newQueryOptions(ctx))
	if err == nil && leader == "" {
		err = errors.New("the Nomad servers have no leader")
	}
	return in.wrapError(err, "find the leader")
}

// ListNodes returns the schedulable nodes.
func (in Inspector) ListNodes(ctx context.Context) ([]Node, error) {
	stubs, _, err := in.client.Nodes().List(newQueryOptions(ctx))
	if err != nil {
		return nil, in.wrapError(err, "list nodes")
	}
	var nodes []Node
	for _, stub := range stubs {
		if !isSchedulable(stub) {
			continue
		}
		full, _, err := in.client.Nodes().Info(stub.ID, newQueryOptions(ctx))
		if err != nil {
			return nil, in.wrapError(err, "read node %s", stub.Name)
		}
		attributes := full.Attributes
		node := Node{
			Name: full.Name, Version: attributes["nomad.version"],
			Platform:      attributes[kernelAttribute] + "/" + attributes[architectureAttribute],
			ConsulVersion: attributes["consul.version"], ConsulAgent: attributes["unique.consul.name"],
			ConsulDatacenter: attributes[consulDatacenterAttribute],
		}
		if driver := full.Drivers[in.builder.cfg.Driver]; driver == nil {
			node.DriverProblem = "not enabled"
		} else if !driver.Healthy {
			node.DriverProblem = cmp.Or(driver.HealthDescription, "not healthy")
		}
		if full.NodeResources != nil {
			node.setNetworks(full.NodeResources.Networks)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// setNetworks takes Nomad's entries: one for each address of a device, and one with no device for bridge mode.
func (n *Node) setNetworks(networks []*nomadapi.NetworkResource) {
	for _, network := range networks {
		mbits := network.MBits //nolint:staticcheck // see buildTask
		if network.Device == "" || mbits == nil {
			continue
		}
		if n.IP == "" {
			n.IP, n.MBits = network.IP, *mbits
		}
		n.NetworkDevices = append(n.NetworkDevices, network.Device)
	}
	slices.Sort(n.NetworkDevices)
	n.NetworkDevices = slices.Compact(n.NetworkDevices)
}

// buildProbeJob returns a job like a real one, but without the metadata by which a master would recognize it.
func (b jobBuilder) buildProbeJob(sum string, count, mbits int) *nomadapi.Job {
	direct := b
	direct.cfg.ArtifactURL = cmp.Or(b.cfg.ArtifactURL, b.cfg.SelfURL, "http://"+api.DefaultAddr) // so it needs no variable
	job := direct.buildJob(scheduler.JobSpec{
		ID: "doctor-1", Cluster: "doctor", Artifact: api.ArtifactRef{SHA256: cmp.Or(sum, strings.Repeat("0", 64))},
		Builtin: true,
		Stages: map[int]scheduler.StageSpec{
			1: {Count: count, Machine: api.Machine{CPUCores: 0.05, MemoryMB: 64, NetworkMbps: float64(mbits)}},
		},
	})
	task := job.TaskGroups[0].Tasks[0]
	task.Secrets, task.Env[workerapi.EnvMasters], task.Env[workerapi.EnvCredential] = nil, b.joinMasters(), ""
	job.ID, job.Meta = new(b.cfg.Installation+"_doctor_"+rand.Text()[:8]), nil
	return job
}

// PlanOverbooking plans, without running them, workers that reserve mbits each. It returns the resources that would be
// exhausted, or placed if Nomad would place them all.
func (in Inspector) PlanOverbooking(
	ctx context.Context,
	workers, mbits int,
) (exhausted []string, placed bool, err error) {
	plan, _, err := in.client.Jobs().Plan(in.builder.buildProbeJob("", workers, mbits), false, newWriteOptions(ctx))
	if err != nil {
		return nil, false, in.wrapError(err, "plan a job")
	}
	metric := plan.FailedTGAllocs[groupName(1)]
	if metric == nil {
		return nil, true, nil
	}
	return slices.Sorted(maps.Keys(metric.DimensionExhausted)), false, nil
}
