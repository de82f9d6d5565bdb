package autoscaler

import (
	"cmp"
	"math"
	"time"

	"github.com/mantid-io/mantid/api"
)

const (
	// Exponential moving averages decay by these factors each second. The fast one is for selectivity, and for a
	// saturated stage's capacity, which must follow a change in the cost of an event at once.
	slowDecay, fastDecay = 1 - 1.0/30, 1 - 1.0/4
	// saturationThreshold is the busy fraction above which a worker is saturated.
	saturationThreshold = 0.9
	// maxUnevenness bounds the capacity that is added to compensate for key skew.
	maxUnevenness = 1
	// backlogSeconds of arrivals may be queued before a job counts as behind.
	backlogSeconds = 0.5
	// limitedByOutput is the value of [api.Observation.LimitedBy] when the job's sink is the bottleneck.
	limitedByOutput = -1
)

// model is the estimated performance of a stage.
type model struct {
	// These are decaying sums. eventCount/busySeconds is a worker's processing rate, and outputCount/inputCount is the
	// stage's selectivity.
	eventCount, busySeconds float64
	inputCount, outputCount float64
	// inputRatio is the number of events that reach the stage for each that enters the job.
	inputRatio float64
	// capacity is the events per second that one worker adds to the stage.
	capacity float64
	overhead parallelOverhead
	probe    scaleUpProbe
	// hotName is the key or partition with the most work. hotFraction is the ratio of the decaying sums hotWork and
	// totalWork.
	hotName                         string
	hotWork, totalWork, hotFraction float64
	// maxParallelism, unless 0, is the number of workers beyond which the input cannot usefully be divided.
	maxParallelism int
	// maxJobRate is the highest rate of the job's input that the stage can be scaled to handle.
	maxJobRate float64
	// limitingStage is the number of the stage whose maxJobRate caps this one's demand, limitedByOutput, or 0.
	limitingStage int
}

// update takes one second's signals. isRebalancing is set while keys or partitions move between workers.
func (m *model) update(signals *api.Signals, isRebalancing bool) {
	// A second in which no event completed says nothing of an event's cost.
	if signals.Reporting > 0 && signals.In > 0 {
		decay := slowDecay
		if signals.Busy*(1+signals.Unevenness) > saturationThreshold {
			decay = fastDecay
		}
		m.eventCount = decay*m.eventCount + signals.In
		m.busySeconds = decay*m.busySeconds + signals.Effort
	}
	if signals.Reporting > 0 && signals.In+signals.Out > 0 {
		m.inputCount = fastDecay*m.inputCount + signals.In
		m.outputCount = fastDecay*m.outputCount + signals.Out
	}
	overhead := m.overhead.estimate(signals.Working)
	if m.hotFraction*signals.In > busyThreshold*m.processingRate() { // no worker count compensates for one hot key
		overhead = min(overhead, maxUnevenness)
	}
	m.capacity = m.processingRate() / (1 + max(min(signals.Unevenness, maxUnevenness), overhead))
	m.updateHotKey(signals, isRebalancing)
}

func (m *model) updateHotKey(signals *api.Signals, isRebalancing bool) {
	work := signals.Arrived + signals.Queued/api.BacklogHorizon
	// The new owner of a hot key detects it with a delay, so hotFraction does not fall during a rebalance.
	if work > 0 && (!isRebalancing || signals.Hot.Work() > m.hotFraction*work) {
		if m.hotWork == 0 {
			m.totalWork = 0
		}
		m.hotName = cmp.Or(signals.Hot.Name, m.hotName)
		m.hotWork = fastDecay*m.hotWork + min(signals.Hot.Work(), work)
		m.totalWork = fastDecay*m.totalWork + work
		m.hotFraction = m.hotWork / m.totalWork
	}
	m.maxParallelism = signals.Parts
	// Beyond twice the count at which the hot key is one worker's share, that worker has little other work to give up.
	hotKeyLimit := math.Ceil(2 / m.hotFraction)
	if hotKeyLimit < api.MaxStageWorkers && (m.maxParallelism == 0 || int(hotKeyLimit) < m.maxParallelism) {
		m.maxParallelism = int(hotKeyLimit)
	}
}

// processingRate returns the events that a worker processes in a busy second, or 0 until that has been measured.
func (m *model) processingRate() float64 {
	if m.busySeconds == 0 {
		return 0
	}
	return m.eventCount / m.busySeconds
}

// estimateMaxRate returns the most events per second that the stage can be scaled to take by one decision.
func (st *stageState) estimateMaxRate(now time.Time) float64 {
	workerCount := st.Workers
	for _, strategy := range st.strategies {
		if strategy.kind.Auto() && !st.Pinned && !st.Policy.RecommendOnly {
			workerCount = st.Policy.Max
			if st.probe.noGainCount > 0 {
				workerCount = st.probe.capWorkers(now, workerCount)
			}
		}
	}
	if st.maxParallelism != 0 {
		workerCount = min(workerCount, st.maxParallelism)
	}
	maxRate := float64(workerCount) * st.capacity
	if st.hotFraction > 0 {
		maxRate = min(maxRate, st.processingRate()/st.hotFraction)
	}
	return max(maxRate, st.Signals.In)
}

// updateModels adds one second's signals to the model of each stage.
func (s *Scaler) updateModels(now time.Time) {
	source := &s.stages[0].Signals
	s.isBehind = source.Shed > 0 || source.Queued > backlogSeconds*source.Arrived+float64(source.Working)
	bottleneckIndex := s.findBottleneck(now)
	inputRatio := 1.0
	for i := range s.stages {
		st := &s.stages[i]
		st.overhead.update(&st.Signals, s.isBehind, bottleneckIndex >= 0, i == bottleneckIndex)
		st.update(&st.Signals, st.Changing || now.Sub(st.Since) < 2*warmupPeriod)
		st.probe.update(now, st, s.isBehind)
		st.inputRatio, st.maxJobRate = inputRatio, math.Inf(1)
		if st.capacity > 0 && inputRatio > 0 {
			st.maxJobRate = st.estimateMaxRate(now) / inputRatio
		}
		if st.inputCount > 0 {
			inputRatio *= st.outputCount / st.inputCount
		}
	}
}

// updateObservations propagates the job's arrival rate through its stages, as the DS2 autoscaler does, and so sets the
// input of each stage's strategies.
func (s *Scaler) updateObservations(now time.Time) {
	source := &s.stages[0].Signals
	for i := range s.stages {
		maxJobRate, limitingStage := s.findLimit(i)
		demand := min(source.Arrived, maxJobRate)
		backlog := min(source.Queued, (maxJobRate-demand)*api.BacklogHorizon)
		st := &s.stages[i]
		st.limitingStage = 0
		if demand < source.Arrived || backlog < source.Queued {
			st.limitingStage = limitingStage
		}
		o := &st.observation
		o.JobID, o.Stage, o.Time = s.JobID, i+1, now.UnixMilli()
		o.Workers, o.StartupSeconds, o.Capacity, o.Signals = st.Workers, st.Startup.Seconds(), st.capacity, st.Signals
		o.Offered, o.Demand, o.Backlog = source.Arrived*st.inputRatio, demand*st.inputRatio, backlog*st.inputRatio
		o.Dropping, o.LimitedBy = source.Shed > 0, 0
		if demand < source.Arrived {
			o.LimitedBy = limitingStage
		}
		if st.Policy != nil {
			o.Min, o.Max = st.Policy.Min, st.Policy.Max
		}
	}
}

// findLimit returns the highest input rate that the job's output and all stages but the one at stageIndex can handle,
// and which of them sets it.
func (s *Scaler) findLimit(stageIndex int) (maxJobRate float64, limitingStage int) {
	maxJobRate, limitingStage = math.Inf(1), limitedByOutput
	if s.stages[len(s.stages)-1].Signals.Blocked > blockedThreshold {
		maxJobRate = s.stages[0].Signals.In
	}
	for i := range s.stages {
		if i != stageIndex && s.stages[i].maxJobRate < maxJobRate {
			maxJobRate, limitingStage = s.stages[i].maxJobRate, i+1
		}
	}
	return maxJobRate, limitingStage
}
