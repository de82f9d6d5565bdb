package autoscaler

import (
	"time"

	"github.com/mantid-io/mantid/api"
)

const (
	// reportTimeout is the age after which a worker's report is stale.
	reportTimeout = 3 * time.Second
	// minStableReads is how many seconds the same workers must run before their unevenness is measured.
	minStableReads = 10
	// maxUnreportedWorkers bounds the length of [api.Signals.UnreportedWorkers].
	maxUnreportedWorkers = 5
)

// Worker is the leader's view of one worker.
type Worker struct {
	Number int
	// Working is set while the worker receives input.
	Working bool
	// Report is the latest, or nil, and is never modified. At is when it was received.
	Report *api.Report
	At     time.Time
}

// Meter turns the reports of one stage's workers into signals. The zero value is ready to use.
type Meter struct {
	workers   map[int]*workerTracker
	readCount int
	// stableReadCount is the number of reads since the set of working workers changed.
	stableReadCount int
	unevenness      float64
	// lastArrived is the arrival rate at the last read that had a valid report. hasReported is set after the first.
	lastArrived float64
	hasReported bool
}

// Read returns the stage's signals. It is called about once a second. request is the resources of each worker.
func (m *Meter) Read(now time.Time, request api.Machine, workers []Worker) (signals api.Signals) {
	m.updateTrackers(request, workers)
	var keyGroupCount int
	var totalLoad, peakLoad float64
	for _, worker := range workers {
		tracker := m.workers[worker.Number]
		if worker.Working {
			signals.Working++
		}
		if tracker.reportsUntilValid > 0 || now.Sub(worker.At) > reportTimeout {
			if worker.Working {
				signals.Arrived += tracker.rates.arrived // its last valid rate, or a missing report would lower the demand
				if len(signals.UnreportedWorkers) < maxUnreportedWorkers {
					signals.UnreportedWorkers = append(signals.UnreportedWorkers, worker.Number)
				}
			}
			continue
		}
		tracker.addEventRates(&signals) // a draining worker also has its part of the second's events
		if !worker.Working {
			continue
		}
		signals.Reporting++
		tracker.addLevels(&signals, request)
		keyGroupCount += tracker.report.KeyGroups
		tracker.load += (tracker.rates.busy - tracker.load) / float64(min(max(m.stableReadCount, 1), 30))
		totalLoad, peakLoad = totalLoad+tracker.load, max(peakLoad, tracker.load)
	}
	m.removeDepartedWorkers()
	if signals.Reporting == 0 {
		return api.Signals{Working: signals.Working, UnreportedWorkers: signals.UnreportedWorkers}
	}
	// Events can go uncounted while the source is rebalanced, so the rate may not fall in the second after a change.
	if m.stableReadCount <= 1 && m.hasReported {
		signals.Arrived, m.lastArrived = max(signals.Arrived, m.lastArrived), signals.Arrived
	} else {
		m.lastArrived, m.hasReported = signals.Arrived, true
	}
	convertSumsToMeans(&signals)
	if signals.Parts == 0 {
		signals.Parts = keyGroupCount
	}
	const minPeakLoad = 0.2 // the loads of nearly idle workers differ by chance, and not by key skew
	if signals.Working == 1 {
		m.unevenness = 0
	} else if m.stableReadCount >= minStableReads && signals.Reporting == signals.Working && peakLoad > minPeakLoad {
		m.unevenness = peakLoad*float64(signals.Reporting)/totalLoad - 1
	}
	signals.Unevenness = m.unevenness
	return signals
}

// updateTrackers passes each new report to its worker's tracker.
func (m *Meter) updateTrackers(request api.Machine, workers []Worker) {
	if m.workers == nil {
		m.workers = map[int]*workerTracker{}
	}
	m.readCount++
	m.stableReadCount++
	for _, worker := range workers {
		tracker := m.workers[worker.Number]
		if tracker == nil {
			tracker = &workerTracker{reportsUntilValid: 1}
			m.workers[worker.Number] = tracker
		}
		tracker.lastRead = m.readCount
		if tracker.isWorking != worker.Working {
			tracker.isWorking, m.stableReadCount = worker.Working, 0
		}
		if worker.Report != nil && worker.Report != tracker.report {
			tracker.addReport(worker.Report, request, m.hasReported)
		}
	}
}

func (m *Meter) removeDepartedWorkers() {
	for number, tracker := range m.workers {
		if tracker.lastRead != m.readCount {
			delete(m.workers, number)
			m.stableReadCount = 0
		}
	}
}

func convertSumsToMeans(signals *api.Signals) {
	workerCount := float64(signals.Reporting)
	signals.CPUPct /= workerCount
	signals.MemoryPct /= workerCount
	signals.NetworkPct /= workerCount
	signals.Busy /= workerCount
	signals.Blocked /= workerCount
	signals.Idle = max(1-signals.Busy-signals.Blocked, 0)
	for name, gauge := range signals.Gauges {
		signals.Gauges[name] = api.Gauge{Mean: gauge.Mean / workerCount, Max: gauge.Max}
	}
}
