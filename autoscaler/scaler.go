// Package autoscaler makes scaling decisions: how many workers each stage of a job should have, and why. It reads no
// clock, and does no I/O except through a plugin's strategy.
//
// Once a second:
//
//  1. A [Meter] turns the reports of a stage's workers into signals.
//  2. [Scaler.Decide] updates each stage's model of capacity and demand (model.go).
//  3. It collects a recommendation from each of the stage's strategies (recommendation.go).
//  4. It applies the constraints that bind every strategy, which gives the scaling decision (constraints.go).
package autoscaler

import (
	"context"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

const (
	// warmupPeriod is how long after a change a stage's signals are unreliable, and how long a missing report is waited
	// for. A new worker takes up to two seconds to send its first report.
	warmupPeriod = 3 * time.Second
	// A refusal is logged again if it has not applied for refusalResetTimeout, or has lasted for refusalRepeatInterval.
	refusalResetTimeout   = time.Minute
	refusalRepeatInterval = 10 * time.Minute
	// minRecommendationInterval is the minimum time between two logged recommendations for a stage.
	minRecommendationInterval = 5 * time.Second
)

// Stage is the current state of one stage of a job.
type Stage struct {
	// Policy is normalized, and nil unless the stage is scalable and its policy is enabled. The state of its strategies
	// is reset whenever the pointer changes.
	Policy *api.ScalingPolicy
	Pinned bool
	// Workers is the desired worker count. Changing is set until exactly that many are working.
	Workers  int
	Changing bool
	// Since is when the last change completed or, while Changing, when it began.
	Since time.Time
	// Startup is how long a new worker takes to start.
	Startup time.Duration
	Signals api.Signals
}

// Plugins returns the named plugin's strategy for one stage of a job.
type Plugins func(name string, config []byte) plugins.Strategy

// Scaler makes the scaling decisions for one job. It is not safe for concurrent use.
type Scaler struct {
	// JobID and Metric, the job's [api.MetricParameter], are set before the first decision.
	JobID, Metric string
	Plugins       Plugins
	// Hold, unless empty, is the reason why no worker count can change at present.
	Hold string

	stages []stageState
	// lastCompleteTime is when every working worker last had a valid report.
	lastCompleteTime time.Time
	// unreportedStage is the number of the first stage that lacks a report, or 0.
	unreportedStage int
	// isBehind is set while the job sheds events or has a backlog.
	isBehind bool
}

// stageState is what a [Scaler] keeps of a stage between decisions.
type stageState struct {
	*Stage
	model
	// strategies were built from appliedPolicy.
	appliedPolicy *api.ScalingPolicy
	strategies    []namedStrategy
	observation   api.Observation
	// strategyError describes a strategy that failed when it was last called, or is empty.
	strategyError string
	logHistory    map[decisionCause]logEntry
}

// logEntry says when a decision with some cause was last logged, and when one was last made.
type logEntry struct {
	loggedTime, lastSeen time.Time
	workerCount          int
}

// Decide makes a scaling decision for each stage. It takes all of a job's stages, in order, about once a second. It
// returns the changes to make, and those refusals and recommendations that it has not recently returned.
func (s *Scaler) Decide(ctx context.Context, now time.Time, stages []Stage) (decisions []api.ScalingDecision) {
	if s.stages == nil {
		s.stages, s.lastCompleteTime = make([]stageState, len(stages)), now
	}
	s.setStages(stages)
	if s.unreportedStage == 0 {
		s.lastCompleteTime = now
	} else if now.Sub(s.lastCompleteTime) < warmupPeriod {
		return nil
	}
	s.updateModels(now)
	s.updateObservations(now)
	for i := range s.stages {
		stage := &s.stages[i]
		if stage.Policy == nil {
			continue
		}
		d := s.applyConstraints(now, stage, stage.collectRecommendations(ctx, now))
		if d.cause != causeNone && stage.shouldLog(now, d) {
			decisions = append(decisions, s.describeDecision(now, stage, d))
		}
	}
	return decisions
}

func (s *Scaler) setStages(stages []Stage) {
	s.unreportedStage = 0
	for i := range s.stages {
		stage := &s.stages[i]
		stage.Stage = &stages[i]
		if stage.Policy != stage.appliedPolicy {
			stage.appliedPolicy, stage.strategies = stage.Policy, s.newStrategies(stage.Policy)
			stage.logHistory, stage.strategyError = map[decisionCause]logEntry{}, ""
		}
		signals := &stage.Signals
		if s.unreportedStage == 0 && (signals.Reporting < signals.Working || signals.Reporting == 0) {
			s.unreportedStage = i + 1
		}
	}
}

// Faults describes the strategies that failed when they were last called.
func (s *Scaler) Faults() (faults []string) {
	for i := range s.stages {
		if text := s.stages[i].strategyError; text != "" {
			faults = append(faults, fmt.Sprintf("stage %d: %s", i+1, text))
		}
	}
	return faults
}

// shouldLog records d, and reports whether to return it. It deduplicates a refusal that is made every second.
func (st *stageState) shouldLog(now time.Time, d decision) bool {
	if d.cause == causeApproved {
		clear(st.logHistory)
		return true
	}
	entry := st.logHistory[d.cause]
	age := now.Sub(entry.loggedTime)
	isNew := now.Sub(entry.lastSeen) >= refusalResetTimeout || age >= refusalRepeatInterval ||
		d.cause == causeRecommendOnly && d.workerCount != entry.workerCount && age >= minRecommendationInterval
	entry.lastSeen = now
	if isNew {
		entry.loggedTime, entry.workerCount = now, d.workerCount
	}
	st.logHistory[d.cause] = entry
	return isNew
}
