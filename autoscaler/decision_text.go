package autoscaler

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
)

// describeDecision returns d as the API shows it, with a sentence that gives its reason.
func (s *Scaler) describeDecision(now time.Time, st *stageState, d decision) api.ScalingDecision {
	result := api.ScalingDecision{
		Time: now.UnixMilli(), Stage: st.observation.Stage, Outcome: api.OutcomeRefused,
		From: st.Workers, To: d.workerCount, Inputs: new(st.observation),
	}
	request := ""
	switch r := d.recommendation; {
	case d.workerCount == st.Workers:
	case r.strategy == nil:
		request = fmt.Sprintf("The policy allows %d to %d workers", st.Policy.Min, st.Policy.Max)
	default:
		result.Strategy = r.strategy.name
		reason := strings.TrimSuffix(fmt.Sprintf("%.500s", r.Reason), ".")
		request = cmp.Or(reason, fmt.Sprintf("%s asks for %d", result.Strategy, r.Workers))
	}
	switch d.cause {
	case causeApproved:
		result.Outcome, d.cause = api.OutcomeScaled, d.limit
	case causeRecommendOnly:
		result.Outcome, d.cause = api.OutcomeRecommended, d.limit
	}
	switch constraint := s.describeCause(now, st, d); {
	case constraint == "":
		result.Reason = request + "."
	case request == "":
		result.Reason = "The count holds: " + constraint + "."
	default:
		result.Reason = request + ", but " + constraint + "."
	}
	return result
}

// describeCause returns a clause for d.cause, or "" if that is no constraint.
func (s *Scaler) describeCause(now time.Time, st *stageState, d decision) string {
	switch d.cause {
	case causeHold:
		return s.Hold
	case causePinned:
		return "the count is pinned"
	case causeMissingReports:
		return describeMissingReports(s.unreportedStage, &s.stages[s.unreportedStage-1].Signals)
	case causeStrategyError:
		return st.strategyError
	case causeVeto:
		text := fmt.Sprintf("%s objects: %.500s", d.veto.strategy.name, strings.TrimSuffix(d.veto.Reason, "."))
		return strings.TrimSuffix(text, ": ")
	case causeBacklog:
		source := s.stages[0].Signals
		return fmt.Sprintf("the job is behind: %s events wait, and %s a second are dropped",
			formatNumber(source.Queued), formatNumber(source.Shed))
	case causeChangePending:
		return fmt.Sprintf("the change to %d has not completed", st.Workers)
	case causeCooldown:
		return fmt.Sprintf("the cooldown has %v left", roundUpToSecond(st.getRemainingCooldown(now)))
	case causeBackpressure:
		downstream := "what follows it"
		if st.limitingStage > 0 {
			downstream = fmt.Sprint("stage ", st.limitingStage)
		}
		return fmt.Sprintf("the stage waits %.0f%% of the time for %s, so more workers here would not help",
			100*st.Signals.Blocked, downstream)
	case causeMinWorkers:
		return fmt.Sprintf("the minimum is %d", st.Policy.Min)
	case causeMaxWorkers:
		return st.appendHotKey(fmt.Sprintf("the maximum is %d", st.Policy.Max))
	case causeMaxParallelism:
		return st.describeMaxParallelism()
	case causeHotKey:
		return st.describeHotKey() + ", which holds the job back"
	case causeProbePending, causeNoGain:
		return st.probe.describeCap(now)
	case causeBottleneck:
		meanBusy := st.overhead.busyFraction
		return fmt.Sprintf("this stage limits the job, which drops %s events a second, but no strategy asks for more "+
			"workers; they are %.0f%% busy, and the busiest %.0f%%",
			formatNumber(s.stages[0].Signals.Shed), 100*meanBusy, 100*min(meanBusy*(1+st.Signals.Unevenness), 1))
	}
	return ""
}

func describeMissingReports(stageNumber int, signals *api.Signals) string {
	if len(signals.UnreportedWorkers) == 0 {
		return fmt.Sprintf("stage %d has no worker with a fresh and sane report", stageNumber)
	}
	workers := "worker"
	if len(signals.UnreportedWorkers) > 1 {
		workers = "workers"
	}
	workers += " " + strings.ReplaceAll(strings.Trim(fmt.Sprint(signals.UnreportedWorkers), "[]"), " ", ", ")
	if unlistedCount := signals.Working - signals.Reporting - len(signals.UnreportedWorkers); unlistedCount > 0 {
		workers += fmt.Sprintf(" and %d more", unlistedCount)
	}
	return fmt.Sprintf("stage %d lacks a fresh and sane report from %s, of the %d at work",
		stageNumber, workers, signals.Working)
}

// describeLimitingStage names the value of [api.Observation.LimitedBy].
func describeLimitingStage(stageNumber int) string {
	if stageNumber == limitedByOutput {
		return "the job's output"
	}
	return fmt.Sprint("stage ", stageNumber)
}

func (st *stageState) describeMaxParallelism() string {
	switch st.Signals.Parts {
	case 1:
		return st.appendHotKey("its input cannot be shared among workers")
	case st.maxParallelism:
		return st.appendHotKey(fmt.Sprintf("its input has only %d partitions, servers or keys to share", st.maxParallelism))
	}
	return fmt.Sprintf("%s, so more than %d would not help", st.describeHotKey(), st.maxParallelism)
}

func (st *stageState) describeHotKey() string {
	return fmt.Sprintf("%s has %.0f%% of the work, and only one worker can take it", st.hotName, 100*st.hotFraction)
}

// appendHotKey adds the description of the stage's hot key to text, if there is one.
func (st *stageState) appendHotKey(text string) string {
	if st.hasHotKey() {
		return text + "; " + st.describeHotKey()
	}
	return text
}

// roundUpToSecond keeps a positive duration from being shown as 0s.
func roundUpToSecond(d time.Duration) time.Duration {
	return (d + time.Second - 1).Truncate(time.Second)
}

// formatNumber writes a measurement with three significant digits, or as an integer from 100 up.
func formatNumber(value float64) string {
	if value >= 100 || value <= -100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
