package leader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/reconcile"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	// minJobsToList is the number of jobs from which one listing is cheaper than a request for each.
	minJobsToList = 64
	// A full sweep repairs what events have missed. The interval between sweeps is sweepIntervalFactor times the
	// duration of one, so they take at most 1% of the time.
	sweepIntervalFactor = 100
	minSweepInterval    = loop.RepairInterval / 2
	// unsettledJobInterval is how often a job is reconciled while its observed state is still changing.
	unsettledJobInterval = loop.RepairInterval / 2
)

// reconciler plans and executes actions for one term. A pass covers only the clusters and jobs that have changed or
// are due, unless it is a sweep of all of them.
type reconciler struct {
	store       *raftstore.Store
	scheduler   Scheduler
	caches      *Caches
	executor    *executor
	retention   time.Duration
	passSeconds prometheus.Histogram
	wake        chan struct{}

	mu sync.Mutex
	// pending holds the subjects for the next pass. nil requests a sweep.
	pending   map[raftstore.Subject]bool
	jobHealth map[string]reconcile.JobHealth

	// Only runPass uses the remaining fields.
	dueTimes          map[raftstore.Subject]time.Time
	dueTimer          *time.Timer
	nextSweepTime     time.Time
	lastSweepDuration time.Duration
	crashLoops        map[string]reconcile.CrashLoops
}

func newReconciler(cfg Config, passSeconds prometheus.Histogram) *reconciler {
	r := &reconciler{
		store:       cfg.Store,
		scheduler:   cfg.Scheduler,
		caches:      cfg.Caches,
		executor:    newExecutor(cfg),
		retention:   cfg.Retention,
		passSeconds: passSeconds,
		wake:        make(chan struct{}, 1),
		dueTimes:    map[raftstore.Subject]time.Time{},
		crashLoops:  map[string]reconcile.CrashLoops{},
	}
	r.dueTimer = time.AfterFunc(time.Hour, r.notify)
	return r
}

// notify requests a pass.
func (r *reconciler) notify() {
	select {
	case r.wake <- struct{}{}:
	default: // one is requested already
	}
}

// enqueueJob requests a pass over a job, or a sweep if jobID is empty.
func (r *reconciler) enqueueJob(jobID string) {
	defer r.notify()
	r.mu.Lock()
	defer r.mu.Unlock()
	if jobID == "" {
		r.pending = nil
	} else if r.pending != nil {
		r.pending[replica.JobSubject(jobID)] = true
	}
}

// setJobHealth stores the result of a health check, and enqueues the jobs that need an action.
func (r *reconciler) setJobHealth(jobHealth map[string]reconcile.JobHealth) {
	r.mu.Lock()
	r.jobHealth = jobHealth
	r.mu.Unlock()
	r.store.View(func(s *raftstore.State) {
		for jobID, health := range jobHealth {
			if job := s.Jobs[jobID]; job != nil && health.NeedsPlan(job) {
				r.enqueueJob(jobID)
			}
		}
	})
}

// dequeueSubjects returns the subjects that are pending, changed or due, unless a sweep is needed.
func (r *reconciler) dequeueSubjects(now time.Time) (subjects map[raftstore.Subject]bool, isSweep bool) {
	r.mu.Lock()
	subjects = r.pending
	r.pending = map[raftstore.Subject]bool{}
	r.mu.Unlock()
	changes := r.store.TakeChanges()
	if subjects == nil || changes == nil || now.After(r.nextSweepTime) {
		return nil, true
	}
	maps.Copy(subjects, changes)
	for subject, dueTime := range r.dueTimes {
		if !dueTime.After(now) {
			subjects[subject] = true
		}
	}
	return subjects, false
}

func (r *reconciler) runPass(ctx context.Context) (err error) {
	startTime := time.Now()
	subjects, isSweep := r.dequeueSubjects(startTime)
	defer r.resetDueTimer()
	if !isSweep && len(subjects) == 0 {
		return nil
	}
	defer func() { r.passSeconds.Observe(time.Since(startTime).Seconds()) }()
	if err := replica.ConfirmLeadership(ctx, r.store, loop.CallTimeout); err != nil {
		r.nextSweepTime = time.Time{} // the dequeued subjects are lost
		return err
	}
	clusters, jobIDs := splitSubjects(subjects)
	if isSweep {
		clear(r.dueTimes)
		clusters, jobIDs = r.listAllSubjects()
	}
	for _, name := range clusters {
		err = errors.Join(err, r.reconcileCluster(ctx, name))
	}

	observeStartTime := time.Now()
	jobs, observeErr := r.observeJobs(ctx, jobIDs, isSweep)
	if observeErr != nil {
		r.caches.Observed.setObserveError(observeErr)
		r.nextSweepTime = time.Time{}
		return errors.Join(err, observeErr)
	}
	if isSweep {
		r.scheduleNextSweep(time.Since(observeStartTime))
	}
	for _, job := range jobs {
		err = errors.Join(err, r.reconcileJob(ctx, job))
	}
	return err
}

// scheduleNextSweep uses the shorter of the last two durations, so that one slow sweep, as at the end of an outage,
// does not delay the next for minutes.
func (r *reconciler) scheduleNextSweep(duration time.Duration) {
	r.nextSweepTime = time.Now().Add(max(minSweepInterval, sweepIntervalFactor*min(duration, r.lastSweepDuration)))
	r.lastSweepDuration = duration
}

func (r *reconciler) resetDueTimer() {
	nextTime := time.Now().Add(time.Hour)
	for _, dueTime := range r.dueTimes {
		if dueTime.Before(nextTime) {
			nextTime = dueTime
		}
	}
	r.dueTimer.Reset(max(time.Until(nextTime), loop.RetryInterval/10))
}

func splitSubjects(subjects map[raftstore.Subject]bool) (clusters, jobIDs []string) {
	for subject := range subjects {
		switch subject.Kind {
		case raftstore.ClusterSubject:
			clusters = append(clusters, subject.Name)
		case raftstore.JobSubject:
			jobIDs = append(jobIDs, subject.Name)
		}
	}
	return clusters, jobIDs
}

func (r *reconciler) listAllSubjects() (clusters, jobIDs []string) {
	r.store.View(func(s *raftstore.State) {
		clusters = slices.Collect(maps.Keys(s.Clusters))
		jobIDs = slices.AppendSeq(slices.Collect(maps.Keys(s.Jobs)), maps.Keys(s.Removed))
	})
	return clusters, jobIDs
}

// observeJobs reads the desired state of jobs, and only then their observed state.
func (r *reconciler) observeJobs(ctx context.Context, jobIDs []string, isSweep bool) (jobs []reconcile.Job, err error) {
	ctx, cancel := context.WithTimeout(ctx, loop.CallTimeout)
	defer cancel()
	r.store.View(func(s *raftstore.State) {
		for _, jobID := range jobIDs {
			job := reconcile.Job{ID: jobID, Desired: s.Jobs[jobID], RemovedUID: s.Removed[jobID]}
			if job.Desired != nil {
				job.Cluster = s.Clusters[job.Desired.Cluster]
			}
			jobs = append(jobs, job)
		}
	})
	if isSweep || len(jobIDs) >= minJobsToList {
		observed, err := r.scheduler.Observe(ctx)
		if err != nil {
			return nil, err
		}
		r.caches.Observed.replaceJobs(observed)
		for i := range jobs {
			jobs[i].Observed, jobs[i].Exists = observed[jobs[i].ID]
		}
		return jobs, nil
	}
	for i := range jobs {
		job := &jobs[i]
		job.Observed, job.Exists, err = r.scheduler.ObserveJob(ctx, job.ID)
		if err != nil {
			return nil, err
		}
		r.caches.Observed.updateJob(job.ID, job.Observed, job.Exists)
	}
	return jobs, nil
}

func (r *reconciler) reconcileCluster(ctx context.Context, name string) error {
	clock := reconcile.Clock{Now: time.Now()}
	var actions []reconcile.Action
	r.store.View(func(s *raftstore.State) {
		if cluster := s.Clusters[name]; cluster != nil {
			actions = reconcile.PlanCluster(s, cluster, r.retention, &clock)
		}
	})
	return r.executePlan(ctx, replica.ClusterSubject(name), actions, clock.Next)
}

func (r *reconciler) reconcileJob(ctx context.Context, job reconcile.Job) error {
	job.Adopted, job.LaunchAttempted = r.executor.isAdopted[job.ID]
	hasEnded := job.Desired == nil || !job.Desired.State.Live()
	if hasEnded && job.Desired != nil && job.Exists && !job.Observed.Stopped {
		job.IsSinkThrottled = r.caches.Reports.CountThrottledRows(job.ID, time.Now()) > 0
	}
	if !job.IsSinkThrottled {
		r.caches.Reports.prune(job.ID, job.Desired)
	}
	if hasEnded {
		delete(r.crashLoops, job.ID)
	} else if len(job.Observed.Crashes) > 0 && job.Observed.UID == job.Desired.UID {
		if r.crashLoops[job.ID] == nil {
			r.crashLoops[job.ID] = reconcile.CrashLoops{}
		}
		job.CrashLoop = r.crashLoops[job.ID].Record(job.Observed.Crashes)
	}
	r.mu.Lock()
	job.Health = r.jobHealth[job.ID]
	r.mu.Unlock()
	clock := reconcile.Clock{Now: time.Now()}
	actions := job.Plan(&clock)
	recheckTime := clock.Now.Add(unsettledJobInterval)
	if job.IsAwaitingWorkers() && (clock.Next.IsZero() || recheckTime.Before(clock.Next)) {
		clock.Next = recheckTime
	}
	err := r.executePlan(ctx, replica.JobSubject(job.ID), actions, clock.Next)
	if hasEnded && err == nil { // after an error, a job whose launch was only attempted still needs its stop
		delete(r.executor.isAdopted, job.ID)
	}
	r.caches.Observed.setActionError(job.ID, err)
	return err
}

// executePlan executes a subject's actions until one fails, and records when the subject is next due. A zero dueTime
// means that the plan needs no timer.
func (r *reconciler) executePlan(
	ctx context.Context, subject raftstore.Subject, actions []reconcile.Action, dueTime time.Time,
) (err error) {
	for i := 0; i < len(actions) && err == nil; i++ {
		err = r.executor.execute(ctx, actions[i])
		if replica.IsRejection(err) { // a request has changed the state since the plan was made
			err = nil
		}
	}
	if len(actions) > 0 && (dueTime.IsZero() || time.Until(dueTime) > loop.RetryInterval) {
		dueTime = time.Now().Add(loop.RetryInterval) // in case no event reports the outcome
	}
	if dueTime.IsZero() {
		delete(r.dueTimes, subject)
	} else {
		r.dueTimes[subject] = dueTime
	}
	return err
}
