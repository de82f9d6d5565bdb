package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/inherit"
	"github.com/mantid-io/mantid/internal/jobfile"
)

// Action is the kind of a [Step].
type Action string

// The actions, in the order in which they are taken.
const (
	actionUpload     Action = "upload"
	actionCreate     Action = "create"
	actionDisable    Action = "disable"
	actionUpdate     Action = "update"
	actionSetLabels  Action = "set-labels"
	actionAddRule    Action = "add-rule"
	actionDeleteRule Action = "delete-rule"
	actionSetPolicy  Action = "set-policy"
	actionScale      Action = "scale"
	actionStart      Action = "start"
	actionStop       Action = "stop"
	actionSetSLA     Action = "set-sla"
	actionAwait      Action = "await"
	actionRetire     Action = "retire"
)

// Step is one thing that [Plan.Apply] does.
type Step struct {
	Action Action `json:"action"`
	Job    string `json:"job,omitempty"`
	Stage  int    `json:"stage,omitempty"`
	// Counts are the workers that a start or a scale asks for, by stage, and Pinned the stages of a start that are pinned.
	Counts map[int]int `json:"counts,omitempty"`
	Pinned []int       `json:"pinned,omitempty"`
	// Text describes the step to the user.
	Text string `json:"text"`

	rule          api.ScalerRule
	previousCount int // the count before a scale
	// stages are those of a start, and policy is that of a set-policy.
	stages map[int]api.Stage
	policy *api.ScalingPolicy
}

// Plan holds the steps that make a cluster match a file. It has none if they match already.
type Plan struct {
	Cluster string `json:"cluster"`
	// Changes are those to the cluster's definition, and then those to a job's own binary, policies, pins and counts.
	Changes []Change `json:"changes"`
	Steps   []Step   `json:"steps"`
	// Placement is whether there is capacity for the workers that the plan adds. It is nil if the plan adds none, or the
	// scheduler did not answer.
	Placement *api.Placement `json:"placement"`
	Notes     []string       `json:"notes"`

	file       *jobfile.File
	artifact   artifactSource
	definition api.ClusterDefinition
	desired    clusterSettings
	current    clusterState
	// baseline is set for a rollback that keeps the jobs' scaling. It has the stages against which the version's
	// count as a change; see [inherit.MergeStage].
	baseline map[int]api.Stage
	// overrides are those of Changes that are to a job.
	overrides []Change
}

// clusterState is a cluster's current state at the masters.
type clusterState struct {
	cluster *api.Cluster // nil if there is none
	live    []api.Job
	rules   []api.ScalerRule
	// jobs are the live ones and, if they matter, the recently ended ones, oldest first.
	jobs []api.Job
	// liveTemplates are the live jobs whose settings a new job may copy, oldest first.
	liveTemplates []api.Job
	// last is the job that a cron would repeat, if that has ended and is still known.
	last *api.Job
}

// setHistory sets jobs, and the fields that derive from it.
func (p *clusterState) setHistory(jobs []api.Job) {
	templates := inherit.SelectTemplates(jobs, p.cluster.SLA.Max, func(job api.Job) inherit.JobHistory {
		return inherit.JobHistory{
			Number: getJobNumber(job), SLA: job.Metadata.SLA, State: job.Metadata.State,
			HasLaunched: job.Metadata.StartedAt > 0, SubmittedAt: job.Metadata.SubmittedAt, EndedAt: job.TerminatedAt,
		}
	})
	p.jobs = jobs
	for _, job := range slices.Backward(templates) {
		if job.Metadata.State.Live() {
			p.liveTemplates = append(p.liveTemplates, job)
		}
	}
	switch {
	case len(p.liveTemplates) > 0:
	case len(templates) > 0:
		p.last = &templates[0]
	case len(jobs) > 0 && len(p.live) == 0:
		p.last = &jobs[len(jobs)-1]
	}
}

func getJobNumber(job api.Job) int {
	_, number, _ := api.SplitJobID(job.Metadata.JobID)
	return number
}

// buildPlan compares file with current. It does no I/O.
func buildPlan(file *jobfile.File, src artifactSource, current clusterState, baseline map[int]api.Stage) *Plan {
	p := &Plan{
		Cluster: file.Definition.JobDefinition.Name, Changes: []Change{}, Steps: []Step{}, Notes: []string{}, file: file,
		artifact: src, definition: file.Definition, current: current,
	}
	p.definition.JobDefinition.Artifact, p.baseline = src.name, baseline
	p.desired = normalizeDefinition(p.definition)
	if src.needsUpload(current.cluster) {
		p.addStep(Step{Action: actionUpload}, "upload %s (%.1f MiB)", src.file.Name(), float64(src.size)/(1<<20))
	}
	setSLA := p.planDefinition()
	p.planRules()
	var later []Step
	if current.cluster == nil && file.Disabled || current.cluster != nil && current.cluster.Disabled {
		p.addNote("the cluster is disabled, so no job starts; `mantid cluster enable` undoes that")
	} else {
		if file.Disabled {
			p.addNote("the file is of a disabled cluster, but this one stays enabled; see `mantid cluster disable`")
		}
		later = p.planJobs()
	}
	if setSLA {
		p.addStep(Step{Action: actionSetSLA}, "set the SLA")
	}
	p.Steps = append(p.Steps, later...)
	p.planScalingReset()
	return p
}

func (s Step) withText(format string, args ...any) Step {
	s.Text = fmt.Sprintf(format, args...)
	return s
}

func (p *Plan) addStep(s Step, format string, args ...any) {
	p.Steps = append(p.Steps, s.withText(format, args...))
}

func (p *Plan) addNote(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) hasAction(actions ...Action) bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return slices.Contains(actions, s.Action) })
}

// planDefinition adds the steps that store the definition. It reports whether the SLA must be set separately, after the
// jobs have been submitted: an earlier minimum would make the masters submit jobs themselves.
func (p *Plan) planDefinition() (setSLA bool) {
	var old clusterSettings
	next, d := p.desired, &p.definition.JobDefinition
	if c := p.current.cluster; c != nil && d.Rollback {
		old = getClusterSettings(*c)
	} else if c != nil {
		old = getClusterSettings(*c)
		if d.Version == "" || isRevision(old.Version, d.Version) {
			next.Version = old.Version
		}
		d.Version = getNextRevision(*c, d.Version)
	}
	p.Changes = append(p.Changes, diff(old, next)...)
	versioned := old
	versioned.SLA, versioned.Labels = next.SLA, next.Labels
	switch {
	case p.current.cluster == nil:
		p.addStep(Step{Action: actionCreate}, "create the cluster")
		if p.file.Disabled {
			p.addStep(Step{Action: actionDisable}, "disable it")
			d.SLAMin, d.CronSpec = 0, "" // until it is disabled, either could start a job
			return true
		}
	case d.Rollback:
		p.addStep(Step{Action: actionUpdate}, "go back to version %s, which has %s",
			d.Version, cmp.Or(formatChanges(diff(old.Job, next.Job)), "the same settings"))
	case !isEqual(versioned, next):
		p.addStep(Step{Action: actionUpdate}, "update the cluster, as %s",
			strings.TrimSuffix("a new version, "+d.Version, ", "))
	case p.isCronOutdated():
		p.addStep(Step{Action: actionUpdate}, "update the cluster, or its cron would repeat %s, which differs from the file",
			p.current.last.Metadata.JobID)
	default:
		if !isEqual(old.Labels, next.Labels) {
			p.addStep(Step{Action: actionSetLabels}, "set the labels")
		}
		return !isEqual(old.SLA, next.SLA)
	}
	d.SLAMin = min(d.SLAMin, len(p.current.live))
	return d.SLAMin < next.SLA.Min
}
