package autoscaler

import (
	"slices"
	"time"
)

const (
	// placementTimeout is how long workers that do not start prevent a scale-down.
	placementTimeout = 2 * time.Minute
	// blockedThreshold is the fraction of time blocked above which the bottleneck is taken to be downstream.
	blockedThreshold = 0.3
	// busyThreshold is the fraction of a worker above which one key or partition is taken to be the bottleneck.
	busyThreshold = 0.7
)

// decisionCause is why a stage's worker count changes, or does not.
type decisionCause uint8

const (
	causeNone           decisionCause = iota // there is nothing to report
	causeApproved                            // the count changes
	causeRecommendOnly                       // it would change, but the policy has recommendOnly
	causeHold                                // [Scaler.Hold] is set
	causePinned                              // an operator has pinned the count
	causeMissingReports                      // a worker has no valid report
	causeStrategyError                       // a strategy failed
	causeVeto                                // one strategy would scale down, and another would not
	causeBacklog                             // the job is behind
	causeChangePending                       // the previous change has not completed
	causeCooldown                            // the policy's cooldown has not passed
	causeBackpressure                        // the stage is blocked by a later stage or the sink
	causeMinWorkers                          // the policy's minimum
	causeMaxWorkers                          // the policy's maximum
	causeMaxParallelism                      // the input cannot be divided among more workers
	causeHotKey                              // one key or partition is the bottleneck
	causeProbePending                        // the last scale-up has not been evaluated yet
	causeNoGain                              // the last scale-up did not raise throughput
	causeBottleneck                          // the stage limits the job, but no strategy asks for more workers
)

// decision is the scaling decision for one stage.
type decision struct {
	cause          decisionCause
	recommendation recommendation
	// workerCount is the new count or, in a refusal, the recommended one.
	workerCount int
	// limit is why an approved workerCount differs from the recommendation.
	limit decisionCause
	// veto is the recommendation that prevented a scale-down.
	veto recommendation
}

// applyConstraints makes the scaling decision for a stage. It takes the largest recommendation, and applies the
// policy's range, the cooldown and the other constraints that bind every strategy.
func (s *Scaler) applyConstraints(now time.Time, st *stageState, all recommendations) decision {
	d := decision{recommendation: all.largest, workerCount: st.Workers}
	delayCause := st.getDelayCause(now)
	if delayCause != causeNone && all.largestUrgent.strategy != nil {
		d.recommendation, delayCause = all.largestUrgent, causeNone
	}
	if d.recommendation.strategy != nil {
		d.workerCount = d.recommendation.Workers
	}
	switch {
	case d.workerCount > st.Workers:
		st.constrainScaleUp(&d, delayCause)
	case d.workerCount < st.Workers:
		s.constrainScaleDown(now, st, &d, delayCause)
	default:
		s.diagnoseUnchanged(now, st, &d, all)
	}
	clampedCount := min(max(st.Workers, st.Policy.Min), st.Policy.Max)
	if clampedCount != st.Workers && d.cause != causeApproved && delayCause == causeNone {
		d = decision{cause: causeApproved, workerCount: clampedCount}
	}
	switch {
	case d.cause != causeApproved:
	case st.Pinned:
		d.cause = causePinned
	case st.Policy.RecommendOnly:
		d.cause = causeRecommendOnly
	case s.Hold != "":
		d.cause = causeHold
	}
	return d
}

// getDelayCause returns why a change that is not urgent must wait, or causeNone.
func (st *stageState) getDelayCause(now time.Time) decisionCause {
	switch {
	case st.Changing:
		return causeChangePending
	case st.getRemainingCooldown(now) > 0:
		return causeCooldown
	}
	return causeNone
}

func (st *stageState) getRemainingCooldown(now time.Time) time.Duration {
	return time.Duration(st.Policy.CoolDownSecs)*time.Second - now.Sub(st.Since)
}

func (st *stageState) constrainScaleUp(d *decision, delayCause decisionCause) {
	maxWorkers, limit := st.Policy.Max, causeMaxWorkers
	if parallelism := max(st.maxParallelism, st.Workers); st.maxParallelism != 0 && parallelism < maxWorkers {
		maxWorkers, limit = parallelism, causeMaxParallelism
	}
	switch {
	case ruleMetrics[d.recommendation.strategy.kind].risesWithBackpressure && st.Signals.Blocked > blockedThreshold:
		d.cause = causeBackpressure
	case maxWorkers <= st.Workers:
		d.cause = limit
	case delayCause != causeNone:
		d.cause = delayCause
	case d.workerCount > maxWorkers:
		d.cause, d.workerCount, d.limit = causeApproved, maxWorkers, limit
	case d.recommendation.uncappedWorkers != 0:
		d.cause, d.limit = causeApproved, st.getProbeCause()
	default:
		d.cause = causeApproved
	}
}

func (s *Scaler) constrainScaleDown(now time.Time, st *stageState, d *decision, delayCause decisionCause) {
	policy := st.Policy
	switch {
	case st.Workers <= policy.Min:
		d.cause = causeMinWorkers
	case st.strategyError != "":
		d.cause = causeStrategyError
	case s.unreportedStage != 0:
		d.cause = causeMissingReports
	case s.isBehind:
		d.cause = causeBacklog
	case delayCause == causeCooldown || delayCause == causeChangePending && now.Sub(st.Since) < placementTimeout:
		d.cause = delayCause
	case d.workerCount < policy.Min:
		d.cause, d.workerCount, d.limit = causeApproved, policy.Min, causeMinWorkers
	case d.workerCount > policy.Max:
		d.cause, d.workerCount, d.limit = causeApproved, policy.Max, causeMaxWorkers
	default:
		d.cause = causeApproved
	}
}

// diagnoseUnchanged sets the cause of a decision that keeps the count, if there is one that an operator should see.
func (s *Scaler) diagnoseUnchanged(now time.Time, st *stageState, d *decision, all recommendations) {
	isChanging := func(stage stageState) bool { return stage.Changing }
	switch {
	case st.strategyError != "":
		d.cause = causeStrategyError
	case d.recommendation.uncappedWorkers != 0:
		d.cause, d.workerCount = st.getProbeCause(), d.recommendation.uncappedWorkers
	case s.isBehind && st.probe.isPaused(now):
		d.cause = causeNoGain
	case s.unreportedStage != 0 && s.unreportedStage == st.observation.Stage:
		d.cause = causeMissingReports
	case all.smallest.strategy != nil && all.smallest.Workers < st.Workers && st.Workers > st.Policy.Min:
		*d = decision{cause: causeVeto, recommendation: all.smallest, workerCount: all.smallest.Workers, veto: all.largest}
	case s.isBehind && st.hasHotKey() && st.Signals.Hot.Rate*st.busySeconds > busyThreshold*st.eventCount:
		d.cause = causeHotKey
	case s.isBehind && st.Signals.Blocked > blockedThreshold && st.limitingStage != 0 &&
		!slices.ContainsFunc(s.stages, isChanging):
		d.cause = causeBackpressure
	case st.overhead.isBottleneck && st.overhead.bottleneckSeconds >= maxBottleneckSeconds && s.stages[0].Signals.Shed > 0:
		d.cause = causeBottleneck
	}
}

// getProbeCause returns why the [scaleUpProbe] capped a recommendation.
func (st *stageState) getProbeCause() decisionCause {
	if st.probe.isPending() {
		return causeProbePending
	}
	return causeNoGain
}

// hasHotKey reports whether one key or partition has much more than a worker's even share of the work.
func (st *stageState) hasHotKey() bool {
	return st.hotFraction*float64(st.Workers) >= 1.25 || st.hotFraction >= 0.4
}
