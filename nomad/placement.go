package nomad

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
)

const (
	zoneAttribute, hostAttribute = "${node.datacenter}", "${node.unique.id}"
	familyAttribute              = "${attr.platform.aws.instance-type}"
	// metaBalanced marks a group whose first constraint holds each zone to its share.
	metaBalanced = "mantid_zone_balance"
)

// nodeSummary describes the nodes that a job may use, for the ExclusiveHost and ZoneBalance constraints.
type nodeSummary struct {
	zoneCount int
	// maxMBits is the highest bandwidth of any node.
	maxMBits int
}

func (s *Scheduler) summarizeNodes(ctx context.Context, job *nomadapi.Job) (f nodeSummary, err error) {
	query := newQueryOptions(ctx)
	query.Params = map[string]string{"resources": "true"}
	query.Filter = buildNodeFilter(job)
	nodes, _, err := s.client.Nodes().List(query)
	pool, zones := cmp.Or(*cmp.Or(job.NodePool, new("")), nomadapi.NodePoolDefault), map[string]bool{}
	for _, node := range nodes {
		inZone := slices.ContainsFunc(job.Datacenters, func(pattern string) bool {
			matches, _ := path.Match(pattern, node.Datacenter) // it has been validated
			return matches
		})
		if !inZone || pool != nomadapi.NodePoolAll && node.NodePool != pool || !isSchedulable(node) {
			continue
		}
		zones[node.Datacenter] = true
		f.maxMBits = max(f.maxMBits, getMaxBandwidth(node.NodeResources))
	}
	f.zoneCount = len(zones)
	if err == nil && f.zoneCount == 0 {
		err = fmt.Errorf("no node of the pool %q in the datacenters %q is ready and has the masters' platform "+
			"and Consul datacenter, so the job's constraints cannot be computed", pool, job.Datacenters)
	}
	return f, err
}

func (f nodeSummary) formatZoneLimit(count int) string {
	return strconv.Itoa((count + f.zoneCount - 1) / f.zoneCount)
}

// buildConstrainedJob is buildJob with the node pool, datacenters, constraints and migration settings.
func (s *Scheduler) buildConstrainedJob(ctx context.Context, spec scheduler.JobSpec) (job *nomadapi.Job, err error) {
	job = s.builder.buildJob(spec)
	if spec.NodePool != "" {
		job.NodePool = &spec.NodePool
	}
	if len(spec.Datacenters) > 0 {
		job.Datacenters = spec.Datacenters
	} else {
		s.builder.requireConsulDatacenter(ctx, job)
	}
	var nodes nodeSummary
	percent, intervalMillis, _ := spec.Migration.ParseRate() // it has been validated
	for _, group := range job.TaskGroups {
		stage := spec.Stages[parseStage(*group.Name)]
		if nodes.zoneCount == 0 &&
			(slices.Contains(stage.Hard, api.ExclusiveHost) || slices.Contains(stage.Hard, api.ZoneBalance)) {
			if nodes, err = s.summarizeNodes(ctx, job); err != nil {
				return nil, err
			}
		}
		addConstraints(group, stage, nodes)
		// The interval is how long a migrated worker must have been healthy before the next one migrates.
		healthy := time.Duration(intervalMillis) * time.Millisecond
		group.Migrate = &nomadapi.MigrateStrategy{
			MaxParallel: new(max(stage.Count*percent/100, 1)), MinHealthyTime: &healthy,
			HealthyDeadline: new(healthy + 5*time.Minute),
		}
	}
	return job, nil
}

func addConstraints(group *nomadapi.TaskGroup, stage scheduler.StageSpec, nodes nodeSummary) {
	family := func(name string) string {
		return "^" + strings.ToLower(strings.TrimSuffix(name, "Cluster")) + `[a-z]*\.`
	}
	for _, name := range stage.Hard {
		switch name {
		case api.UniqueHost:
			group.Constrain(nomadapi.NewConstraint("", nomadapi.ConstraintDistinctHosts, "true"))
		case api.ExclusiveHost:
			// Nomad has no such constraint. Every worker reserves some bandwidth, so one that reserves all of it is alone.
			group.Tasks[0].Resources.Networks[0].MBits = &nodes.maxMBits //nolint:staticcheck // see buildTask
		case api.ZoneBalance:
			group.SetMeta(metaBalanced, "true")
			group.Constraints = slices.Insert(group.Constraints, 0,
				nomadapi.NewConstraint(zoneAttribute, nomadapi.ConstraintDistinctProperty, nodes.formatZoneLimit(stage.Count)))
		default:
			group.Constrain(nomadapi.NewConstraint(familyAttribute, nomadapi.ConstraintRegex, family(name)))
		}
	}
	spread := func(attribute string) {
		if !slices.ContainsFunc(group.Spreads, func(s *nomadapi.Spread) bool { return s.Attribute == attribute }) {
			group.AddSpread(nomadapi.NewSpread(attribute, 100, nil))
		}
	}
	for _, name := range stage.Soft {
		switch name {
		case api.UniqueHost, api.ExclusiveHost:
			spread(hostAttribute)
		case api.ZoneBalance:
			spread(zoneAttribute)
		default:
			group.AddAffinity(nomadapi.NewAffinity(familyAttribute, nomadapi.ConstraintRegex, family(name), 100))
		}
	}
	if group.Meta[metaBalanced] != "" {
		spread(zoneAttribute)
	}
	for _, c := range stage.Constraints {
		group.Constrain(nomadapi.NewConstraint(c.Attribute, cmp.Or(c.Operator, "="), c.Value))
	}
}

// rebalance resizes a group whose zones must be balanced, since its limit for
// each zone has to change with its count. Nomad changes a constraint in place.
func (s *Scheduler) rebalance(ctx context.Context, r scheduler.Resize) (done bool, err error) {
	job, _, err := s.client.Jobs().Info(s.builder.nomadID(r.JobID), newQueryOptions(ctx))
	if err != nil {
		return false, err
	}
	group := job.LookupTaskGroup(groupName(r.Stage))
	if group == nil || group.Meta[metaBalanced] == "" {
		return false, nil
	}
	nodes, err := s.summarizeNodes(ctx, job)
	if err != nil {
		return true, err
	}
	group.Count = &r.Count
	// The share of a temporary, lower count could evict the allocations that stay.
	group.Constraints[0].RTarget = nodes.formatZoneLimit(max(r.Count, r.FinalCount))
	registered, _, err := s.client.Jobs().EnforceRegister(job, r.Revision, newWriteOptions(ctx))
	if err != nil {
		return true, err
	}
	// During an in-place update, Nomad counts each allocation twice against the limit. It then blocks the evaluation
	// until capacity changes, so another evaluation is needed.
	return true, s.evaluateAfter(ctx, *job.ID, registered.EvalID)
}

// evaluateAfter has Nomad schedule a job once more. It waits for an earlier evaluation, or Nomad might merge the two.
func (s *Scheduler) evaluateAfter(ctx context.Context, nomadID, evalID string) error {
	for query := newQueryOptions(ctx); ; {
		eval, meta, err := s.client.Evaluations().Info(evalID, query)
		if err != nil {
			return err
		} else if eval.Status != nomadapi.EvalStatusPending {
			_, _, err = s.client.Jobs().ForceEvaluate(nomadID, newWriteOptions(ctx))
			return err
		}
		query.WaitIndex = meta.LastIndex
	}
}

// Plan asks Nomad's scheduler whether a job would fit, without running it.
func (s *Scheduler) Plan(ctx context.Context, spec scheduler.JobSpec) (api.Placement, error) {
	p := api.Placement{Problems: map[int]string{}}
	if err := s.plans.acquire(ctx); err != nil {
		return p, s.wrapError(err, "plan a job of cluster %s", spec.Cluster)
	}
	defer s.plans.release()
	job, err := s.buildConstrainedJob(ctx, spec)
	var plan *nomadapi.JobPlanResponse
	if err == nil {
		plan, _, err = s.client.Jobs().Plan(job, false, newWriteOptions(ctx))
	}
	// Nomad answers this with a 500, which only its text tells from a fault of its own.
	if err != nil && strings.Contains(err.Error(), "nonexistent node pool") {
		for n := range spec.Stages {
			p.Problems[n] = fmt.Sprintf("Nomad has no node pool %q; `nomad node pool list` shows those that exist",
				spec.NodePool)
		}
		return p, nil
	} else if err != nil {
		return p, s.wrapError(err, "plan a job of cluster %s", spec.Cluster)
	}
	for group, metric := range plan.FailedTGAllocs {
		p.Problems[parseStage(group)] = fmt.Sprintf("Nomad cannot place %d of %d workers: %s",
			metric.CoalescedFailures+1, spec.Stages[parseStage(group)].Count, explainPlacementFailure(metric))
	}
	return p, nil
}
