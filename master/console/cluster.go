package console

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
	"github.com/mantid-io/mantid/internal/jobfile"
)

type clusterPage struct {
	api.Cluster
	// Newest and Jobs are newest first.
	Newest []api.Version
	Jobs   []api.CompactJob
}

// Base covers all that the form of an update has fields for.
func (p clusterPage) Base() string { return p.LatestVersion + fingerprint(p.SLA) }

// stageRow is a stage in a form. Number is 0 for one that is being added.
type stageRow struct {
	Number int
	api.Stage
}

// StageRows returns the stages of the latest version.
func (p clusterPage) StageRows() (rows []stageRow) {
	stages := p.Latest().SchedulingInfo.Stages
	for n := 1; n <= len(stages); n++ {
		rows = append(rows, stageRow{n, stages[n]})
	}
	return rows
}

// DescribeDifferences says what a version has that the latest has not.
func (p clusterPage) DescribeDifferences(v api.Version) string {
	return deploy.DescribeDifferences(p.Cluster, v)
}

// NewStage is the row that adding a stage gives.
func (clusterPage) NewStage() stageRow { return stageRow{Stage: newStage} }

func showCluster(v request) (_ string, _ any, err error) {
	var p clusterPage
	if p.Cluster, err = v.api.Cluster(v.Context(), v.pathVar("name")); err != nil {
		return "", nil, err
	}
	p.Newest = slices.Clone(p.Versions)
	slices.Reverse(p.Newest)
	jobs, err := v.api.JobPage(v.Context(), url.Values{"matching": {"(?-i)^" + regexp.QuoteMeta(p.Name) + "$"},
		"activeOnly": {"false"}, "ascending": {"false"}, "limit": {"30"}})
	p.Jobs = jobs.List
	return p.Name, p, err
}

func editCluster(v request) (string, any, error) {
	c, err := v.api.Cluster(v.Context(), v.pathVar("name"))
	return "Update " + c.Name, clusterPage{Cluster: c}, err
}

var newStage = api.Stage{NumberOfInstances: 1, Machine: jobfile.DefaultMachine, Scalable: true}

func newCluster(request) (string, any, error) {
	return "New cluster", clusterPage{Cluster: api.Cluster{
		SLA:      api.SLA{Min: 1, Max: 1},
		Versions: []api.Version{{SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{1: newStage}}}},
	}}, nil
}

// storeCluster creates or updates a cluster, and keeps whatever the form has no field for.
func storeCluster(v request, f *form) (_ actionResult, err error) {
	def, store := api.ClusterDefinition{JobDefinition: api.JobDefinition{Name: f.getText("name")}}, v.api.CreateCluster
	if name := v.pathVar("name"); name != "" {
		c, err := v.api.Cluster(v.Context(), name)
		if err != nil {
			return actionResult{}, err
		}
		f.checkUnchanged(clusterPage{Cluster: c}.Base(), "the cluster")
		def, store = deploy.BuildDefinition(c, c.Latest()), v.api.UpdateCluster
	}
	d := &def.JobDefinition
	d.User, d.Version, d.Artifact, d.Parameters = v.user(), f.getText("version"), f.getText("artifact"),
		f.parseParameters()
	d.SLAMin, d.SLAMax, d.CronSpec = f.getInt("min"), f.getInt("max"), f.getText("cron")
	if d.CronSpec != "" && (d.SLAMin > 0 || d.SLAMax > 1) {
		f.fail("a cron runs one job at a time and keeps none live; remove it, or make the counts 0 and 1")
	}
	stages := map[int]api.Stage{}
	for i, workers := range f.Values["workers"] {
		stage, kept := d.SchedulingInfo.Stages[f.parseInt("stage", f.getRowValue("stage", i))]
		if !kept {
			stage = newStage
		}
		m := &stage.Machine
		stage.NumberOfInstances = f.parseInt("workers", workers)
		m.CPUCores, m.MemoryMB, m.NetworkMbps = f.parseFloat("cores", f.getRowValue("cores", i)),
			f.parseFloat("memory", f.getRowValue("memory", i)), f.parseFloat("network", f.getRowValue("network", i))
		stages[i+1] = stage
	}
	d.SchedulingInfo.Stages = stages
	if f.err != nil {
		return actionResult{}, f.err
	}
	c, err := store(v.Context(), def)
	message := fmt.Sprintf("Stored version %s. Jobs that run already are as they were; submit one to run it.",
		c.LatestVersion)
	if v.pathVar("name") == "" {
		message = fmt.Sprintf("Created %s, which keeps %s.", c.Name, describeSLA(c.SLA))
	}
	return actionResult{NextPage: clusterURL(d.Name), Message: message}, err
}

func submitJob(v request, f *form) (actionResult, error) {
	c, err := v.api.Cluster(v.Context(), v.pathVar("name"))
	if err != nil {
		return actionResult{}, err
	}
	req := api.SubmitRequest{Name: c.Name, User: v.user(), Version: f.Get("version"), Parameters: f.parseParameters()}
	f.requireBase(c.LatestVersion,
		fmt.Sprintf("version %s has become the latest since this form was shown; reload the page to choose it, or send "+
			"the form again to run %s", c.LatestVersion, req.Version))
	// To the API, no parameters means the version's.
	if len(req.Parameters) == 0 && slices.ContainsFunc(c.Versions,
		func(v api.Version) bool { return v.Version == req.Version && len(v.Parameters) > 0 }) {
		f.fail("a submit cannot drop all of a version's parameters; keep one, or store a version with none")
	}
	if f.err != nil {
		return actionResult{}, f.err
	}
	job, err := v.api.Submit(v.Context(), req)
	return actionResult{NextPage: jobURL(job.Metadata.JobID), Message: "Submitted " + job.Metadata.JobID + "."}, err
}

func quickUpdate(v request, f *form) (actionResult, error) {
	req := api.UpdateArtifactRequest{Name: v.pathVar("name"), URL: f.getText("artifact"), Version: f.getText("version")}
	// Anything else would be taken for a file of this machine.
	if err := api.ValidateArtifact("artifact", req.URL); err != nil {
		return actionResult{}, err
	}
	var notes []string
	id, err := deploy.QuickUpdate(v.Context(), v.api, req, v.buildDeployOptions(&notes))
	message := id + " has launched."
	for _, note := range notes {
		message += " Note: " + strings.TrimSuffix(note, ".") + "."
	}
	return actionResult{NextPage: jobURL(id), Message: message}, err
}

func rollBack(v request, f *form) (actionResult, error) {
	plan, err := deploy.PrepareRollback(v.Context(), v.api, v.pathVar("name"), f.Get("version"), false)
	if err != nil {
		return actionResult{}, err
	}
	defer plan.Close()
	result, err := plan.Apply(v.Context(), v.api, v.buildDeployOptions(new([]string)))
	return actionResult{NextPage: reload, Message: fmt.Sprintf("Rolled back to version %s. Live jobs: %s.", result.Version,
		cmp.Or(strings.Join(result.Jobs, ", "), "none"))}, err
}

func setEnabled(v request, f *form) (actionResult, error) {
	return actionResult{NextPage: reload}, v.api.SetEnabled(v.Context(),
		api.ClusterRequest{Name: v.pathVar("name"), User: v.user()}, f.Get("enabled") == "true")
}
