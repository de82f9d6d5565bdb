package httpapi

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/raftstore"
)

func TestListSinkMessages_CountsEachResultOnce(t *testing.T) {
	const (
		waiting     = "its sink has asked for a pause, so its workers wait to deliver 81 more results"
		unconfirmed = "its sink may not have got 81 results, the last known backlog of workers that no longer report"
		dropped     = "its sink did not get 7 results (sink_failed) from workers that have ended"
	)
	var reports leader.ReportCache
	reports.Put("Shop-1", 1, api.Report{ThrottledRows: 81})
	_, receiveTime := reports.Get("Shop-1", 1)
	backlog := raftstore.SinkBacklog{RowCount: 81}
	running := []raftstore.Worker{{Number: 1, SinkBacklog: backlog}}
	killed := []raftstore.Worker{{Number: 1, SinkBacklog: backlog, EndedAt: 1}}
	signalled := []raftstore.Worker{{Number: 1, SinkDropCount: 7, EndedAt: 1}}
	drained := []raftstore.Worker{{Number: 1, SinkBacklog: backlog, SinkDropCount: 7, EndedAt: 1}}
	drained[0].Phase = api.PhaseDrained
	for name, c := range map[string]struct {
		state             api.JobState
		workers, archived []raftstore.Worker
		reportAge         time.Duration
		expected          []string
	}{
		"ended and reporting": {api.JobCompleted, running, nil, 0, []string{waiting}},
		"ended and killed":    {api.JobCompleted, running, nil, time.Minute, []string{unconfirmed}},
		"live and reporting":  {api.JobLaunched, running, nil, 0, nil},
		"live and killed":     {api.JobLaunched, nil, killed, 0, []string{unconfirmed}},
		"live and signalled":  {api.JobLaunched, nil, signalled, 0, []string{dropped}},
		"live and drained":    {api.JobLaunched, nil, drained, 0, nil},
	} {
		job := &raftstore.Job{ID: "Shop-1", State: c.state, Workers: c.workers, Archived: c.archived}
		messages := listSinkMessages(job, &reports, receiveTime.Add(c.reportAge))
		if !slices.Equal(messages, c.expected) {
			t.Errorf("%s: the messages are %q; expected %q", name, messages, c.expected)
		}
	}
}

func TestCheckSinksAreFlushed_RefusesWhileWorkersReportABacklog(t *testing.T) {
	var reports leader.ReportCache
	reports.Put("Shop-2", 1, api.Report{ThrottledRows: 81})
	_, receiveTime := reports.Get("Shop-2", 1)
	cluster := &raftstore.Cluster{Name: "Shop", EndedJobs: []string{"Shop-1", "Shop-2"}}
	for reportAge, expectedStatus := range map[time.Duration]int{0: http.StatusConflict, time.Minute: 0} {
		err := checkSinksAreFlushed(cluster, &reports, receiveTime.Add(reportAge))
		if api.StatusOf(err) != expectedStatus {
			t.Errorf("with a report of age %v, the error is %v; expected status %d", reportAge, err, expectedStatus)
		}
	}
}

func TestListSinkMessages_ReportsLossesOfUnknownSize(t *testing.T) {
	const unknown = "its sink may lack an unknown number of results, because 1 worker ended without a final report"
	now := time.Now()
	newWorker := func(phase api.Phase, isFinal bool) []raftstore.Worker {
		return []raftstore.Worker{{Phase: phase, SinkBacklog: raftstore.SinkBacklog{IsFinal: isFinal}}}
	}
	unreported, sink := newWorker(api.PhaseStarted, false), raftstore.SinkState{HasSink: true}
	const live, ended = api.JobLaunched, api.JobCompleted
	for name, c := range map[string]struct {
		job      raftstore.Job
		expected []string
	}{
		"killed":       {raftstore.Job{State: live, Sink: sink, Archived: unreported}, []string{unknown}},
		"no sink":      {raftstore.Job{State: live, Archived: unreported}, nil},
		"running":      {raftstore.Job{State: live, Sink: sink, Workers: unreported}, nil},
		"signalled":    {raftstore.Job{State: live, Sink: sink, Archived: newWorker(api.PhaseStarted, true)}, nil},
		"drained":      {raftstore.Job{State: live, Sink: sink, Archived: newWorker(api.PhaseDrained, false)}, nil},
		"never active": {raftstore.Job{State: live, Sink: sink, Archived: newWorker(0, false)}, nil},
		"just ended":   {raftstore.Job{State: ended, Sink: sink, Workers: unreported, EndedAt: now.UnixMilli()}, nil},
		"ended":        {raftstore.Job{State: ended, Sink: sink, Workers: unreported}, []string{unknown}},
		"pruned": {
			raftstore.Job{State: live, Sink: raftstore.SinkState{Pruned: raftstore.SinkLosses{UnreportedWorkerCount: 1}}},
			[]string{unknown},
		},
		"lost markers": {
			raftstore.Job{State: live, Sink: raftstore.SinkState{HasLostMarkers: true}},
			[]string{"its sink may lack results for which it got no marker"},
		},
	} {
		if messages := listSinkMessages(&c.job, new(leader.ReportCache), now); !slices.Equal(messages, c.expected) {
			t.Errorf("%s: the messages are %q; expected %q", name, messages, c.expected)
		}
	}
}
