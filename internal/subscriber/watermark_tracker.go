package subscriber

import (
	"cmp"
	"slices"

	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/watermark"
	"github.com/mantid-io/mantid/internal/wire"
)

// All times are on the workers' clocks, in Unix milliseconds.
const (
	// maxInputLagMillis is how far one input may fall behind the others before windows close without it.
	maxInputLagMillis = 5000
	// rerouteMillis is how long publishers may take to switch from a failed worker to another.
	rerouteMillis = 1000
	// rediscoveryMillis is how long they may take to find a worker that has restarted: up to a second each for Consul's
	// first health check, for its second, and for their own retry.
	rediscoveryMillis = 3000
)

// input is the watermark state of the connection to one worker.
type input struct {
	cluster, jobID string
	// isReplicated is as in [wire.HelloResponse].
	isReplicated bool
	watermark    int64
	// workerTime is the latest time that the worker has sent.
	workerTime    int64
	lastHeartbeat wire.Heartbeat
	isReady       bool
	// isInitial is set if the worker was found before discovery synced. Events are missed until all of those are ready;
	// a later worker only shares the load.
	isInitial bool
	// knowsAllPublishers is set once the worker has known as many publishers as any other.
	knowsAllPublishers bool
}

// watermarkTracker computes a subscription's watermark from those of its inputs, and so decides when windows close and
// which of them may lack events. It reads no clock.
type watermarkTracker struct {
	listener TimeListener
	onOutage func(until int64)
	// isJoining and isResuming are as in [Config].
	isJoining, isResuming bool

	view       discovery.View
	inputs     []*input
	hasStarted bool
	watermark  int64
	// maxInputWatermark is the highest watermark of any input so far.
	maxInputWatermark int64
	// unavailableClusters had a ready input, and now have none.
	unavailableClusters map[string]bool
	// activeJobs holds, for each cluster whose jobs are replicas, the id of the job that is read.
	activeJobs map[string]string
	// publishers has a tracker for each cluster that has had an input.
	publishers map[string]*publisherTracker
}

func newWatermarkTracker(cfg Config, listener TimeListener) *watermarkTracker {
	return &watermarkTracker{
		listener: listener, onOutage: cfg.OnOutage, isJoining: cfg.Joining, isResuming: cfg.Resuming,
		unavailableClusters: map[string]bool{}, activeJobs: map[string]string{}, publishers: map[string]*publisherTracker{},
	}
}

// setView switches each replicated cluster to its newest launched job. The two jobs' windows do not align exactly, so
// the time of the switch counts as lost.
func (t *watermarkTracker) setView(view discovery.View) {
	t.view = view
	for cluster, activeJobID := range t.activeJobs {
		if current := view.Current[cluster]; current != "" && current != activeJobID {
			t.activeJobs[cluster] = current
			t.listener.MarkIncomplete(t.watermark, t.maxInputWatermark+rerouteMillis)
		}
	}
}

// isStandby reports whether the events of in duplicate those that are read from another job.
func (t *watermarkTracker) isStandby(in *input) bool {
	return in.isReplicated && in.jobID != t.activeJobs[in.cluster]
}

// isStalled reports whether windows have closed without waiting for in.
func (t *watermarkTracker) isStalled(in *input) bool {
	return t.maxInputWatermark-in.watermark > maxInputLagMillis
}

func (t *watermarkTracker) addInput(in *input) {
	if !t.hasStarted {
		t.hasStarted = true
		t.watermark = in.watermark
		t.listener.SetStartTime(in.watermark)
	}
	if in.isReplicated && t.activeJobs[in.cluster] == "" {
		t.activeJobs[in.cluster] = cmp.Or(t.view.Current[in.cluster], in.jobID)
	}
	if t.publishers[in.cluster] == nil {
		t.publishers[in.cluster] = &publisherTracker{wasComplete: true}
	}
	in.isInitial = !t.view.IsSynced
	t.inputs = append(t.inputs, in)
	t.maxInputWatermark = max(t.maxInputWatermark, in.watermark)
}

func (t *watermarkTracker) removeInput(in *input) {
	t.maxInputWatermark = max(t.maxInputWatermark, in.watermark)
	t.inputs = slices.DeleteFunc(t.inputs, func(other *input) bool { return other == in })
	t.publishers[in.cluster].remove(in, t.listInputs(in.cluster), t.maxInputWatermark)
	if in.isReady && !t.isStandby(in) && !t.isAvailable(in.cluster) {
		t.unavailableClusters[in.cluster] = true
	}
}

// markReady records that the subscription is active at the worker of in, and flags the period in which it was not.
func (t *watermarkTracker) markReady(in *input, ready wire.Ready) {
	endsOutage := t.unavailableClusters[in.cluster]
	replacesFailed := t.isResuming && !t.isJoining
	switch {
	case t.isStandby(in):
	case endsOutage || !in.isInitial && !t.isAvailable(in.cluster):
		delete(t.unavailableClusters, in.cluster)
		t.flagIncomplete(ready.Time+rediscoveryMillis, endsOutage || replacesFailed)
	case in.isInitial && replacesFailed:
		t.flagIncomplete(max(ready.Time, ready.StartTime+rediscoveryMillis), true)
	case in.isInitial && !t.isJoining:
		t.flagIncomplete(ready.Time, false)
	}
	in.isReady = true
}

// flagIncomplete flags the period from the watermark to until. In an outage, all of its events may be missing.
func (t *watermarkTracker) flagIncomplete(until int64, isOutage bool) {
	t.listener.MarkIncomplete(t.watermark, until)
	if isOutage {
		t.onOutage(until)
	}
}

func (t *watermarkTracker) hasReadyInput() bool {
	return slices.ContainsFunc(t.inputs, func(in *input) bool { return in.isReady })
}

// isAvailable reports whether events of cluster are being read.
func (t *watermarkTracker) isAvailable(cluster string) bool {
	return slices.ContainsFunc(t.inputs, func(in *input) bool {
		return in.isReady && in.cluster == cluster && !t.isStandby(in)
	})
}

// areAllPublishersDisconnected reports whether every publisher of cluster has disconnected without a Close frame. They
// may have exited, but a count of 0 cannot be trusted.
func (t *watermarkTracker) areAllPublishersDisconnected(cluster string) (areDisconnected bool) {
	for _, in := range t.inputs {
		if in.cluster != cluster {
			continue
		}
		if in.lastHeartbeat.HasPublishers {
			return false
		}
		areDisconnected = areDisconnected || in.lastHeartbeat.AllPublishersDisconnected
	}
	return areDisconnected
}

func (t *watermarkTracker) listInputs(cluster string) []*input {
	return slices.DeleteFunc(slices.Clone(t.inputs), func(in *input) bool { return in.cluster != cluster })
}

// checkPublishers flags the windows up to in.workerTime if a publisher of its cluster reaches no worker. It reports
// whether that has just become true.
func (t *watermarkTracker) checkPublishers(in *input) (isNewlyIncomplete bool) {
	publishers := t.publishers[in.cluster]
	isComplete := publishers.update(t.listInputs(in.cluster), in.workerTime)
	if !isComplete || !publishers.wasComplete {
		t.flagIncomplete(in.workerTime, false)
	}
	isNewlyIncomplete = publishers.wasComplete && !isComplete
	publishers.wasComplete = isComplete
	return isNewlyIncomplete
}

// estimateFailurePeriod returns the period in which events may have been lost because the connection of in broke.
func (t *watermarkTracker) estimateFailurePeriod(in *input) (from, to int64) {
	failureTime := max(t.maxInputWatermark, in.watermark, in.workerTime)
	return in.watermark, failureTime + rerouteMillis + in.lastHeartbeat.StaleRouteMillis
}

// advance raises the watermark to the minimum over the inputs, which closes windows. It passes an input that lags by
// more than maxInputLagMillis, and reports that as an outage: a frozen worker may have had all the windows' events.
func (t *watermarkTracker) advance() {
	var inputs watermark.Combiner[*input]
	isStarting := !t.view.IsSynced
	for _, in := range t.inputs {
		if !t.isStandby(in) {
			inputs.Add(in, in.watermark)
			t.maxInputWatermark = max(t.maxInputWatermark, in.watermark)
			isStarting = isStarting || in.isInitial && !in.isReady
		}
	}
	next, isStalled := inputs.MinWithin(t.maxInputWatermark, maxInputLagMillis)
	if !inputs.HasInput() || next <= t.watermark || isStarting && t.isJoining {
		return
	}
	lacksEvents := func(cluster string) bool { return !t.isAvailable(cluster) || t.areAllPublishersDisconnected(cluster) }
	if isStarting || isStalled || slices.ContainsFunc(t.view.Clusters, lacksEvents) {
		t.flagIncomplete(next, isStalled)
	}
	t.watermark = next
	t.listener.AdvanceWatermark(next)
}
