package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
)

type scalingPage struct {
	jobPage
	Period    string
	Chart     chart
	Decisions []api.ScalingDecision // newest first
}

var periods = map[string]time.Duration{"15m": 15 * time.Minute, "1h": time.Hour, "1d": 24 * time.Hour,
	"1w": 7 * 24 * time.Hour}

// Periods returns the periods that the chart can span.
func (scalingPage) Periods() []string {
	return slices.SortedFunc(maps.Keys(periods), func(a, b string) int { return cmp.Compare(periods[a], periods[b]) })
}

func (c console) showScaling(v request) (_ string, _ any, err error) {
	p := scalingPage{Period: v.URL.Query().Get("period")}
	if periods[p.Period] == 0 {
		p.Period = "15m"
	}
	if p.jobPage, err = c.loadJob(v); err != nil {
		return "", nil, err
	}
	var load []api.LoadPoint
	if p.Decisions, err = v.api.ScalingDecisions(v.Context(), v.pathVar("id")); err == nil && p.Metadata.State.Live() {
		load, err = v.api.LoadHistory(v.Context(), v.pathVar("id"))
	}
	end := time.Now()
	if !p.Metadata.State.Live() {
		end = time.UnixMilli(p.TerminatedAt)
	}
	p.Chart = buildScalingChart(p.Job, load, p.Decisions,
		max(end.Add(-periods[p.Period]).UnixMilli(), p.Metadata.SubmittedAt), end.UnixMilli())
	slices.Reverse(p.Decisions)
	return v.pathVar("id"), p, err
}

// getPinBase is the base of the form that scales a stage. A count that is not pinned may change with nobody to undo.
func getPinBase(stage api.JobStage) string {
	if stage.Mode == api.ModePinned {
		return strconv.Itoa(stage.NumWorkers)
	}
	return "unpinned"
}

// getFormStage returns the present state of the stage that a form names.
func getFormStage(v request, f *form) (api.JobStage, error) {
	job, err := v.api.Job(v.Context(), v.pathVar("id"))
	n := f.getInt("stage")
	if err != nil {
		return api.JobStage{}, err
	} else if n < 1 || n > len(job.Stages) {
		return api.JobStage{}, fmt.Errorf("the job has no stage %d", n)
	}
	return job.Stages[n-1], nil
}

func scaleStage(v request, f *form) (actionResult, error) {
	stage, err := getFormStage(v, f)
	if err != nil {
		return actionResult{}, err
	}
	f.checkUnchanged(getPinBase(stage), "the pin")
	req := api.ScaleRequest{JobID: v.pathVar("id"), Stage: stage.Stage, Workers: f.getInt("workers"), Pin: f.Has("pin"),
		User: v.user()}
	if f.err != nil {
		return actionResult{}, f.err
	}
	unpin := !req.Pin && stage.Mode == api.ModePinned
	if err = v.api.Scale(v.Context(), req); err == nil && unpin {
		err = v.api.Unpin(v.Context(), req.JobID, req.Stage)
	}
	message := fmt.Sprintf("Stage %d is going to %s.", req.Stage, humanize.Quantity(int64(req.Workers), "worker"))
	if unpin || !req.Pin && stage.Mode == api.ModeAutoscaled {
		message += " Its policy may change that at once; pin the count to keep it."
	}
	return actionResult{Message: message}, err
}

func unpinStage(v request, f *form) (actionResult, error) {
	stage := f.getInt("stage")
	if f.err != nil {
		return actionResult{}, f.err
	}
	return actionResult{Message: "The policy sets the count again."}, v.api.Unpin(v.Context(), v.pathVar("id"), stage)
}
