package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/mantid-io/mantid/internal/workerapi"
)

// linkSet holds the links from one task to one operator in several workers. One goroutine at a time may call update,
// concurrently with the other methods.
type linkSet struct {
	run           *pipelineRun
	operatorIndex int
	isPeer        bool
	links         atomic.Pointer[[]*link] // a stored slice is never modified
}

func newLinkSet(r *pipelineRun, operatorIndex int, isPeer bool) *linkSet {
	s := &linkSet{run: r, operatorIndex: operatorIndex, isPeer: isPeer}
	s.links.Store(new([]*link))
	return s
}

// list returns the current links, which the caller must not modify. s may be nil.
func (s *linkSet) list() []*link {
	if s == nil {
		return nil
	}
	return *s.links.Load()
}

// findLink returns the link to a worker, or nil.
func findLink(links []*link, workerNumber int) *link {
	for _, l := range links {
		if l.receiver.Number == workerNumber {
			return l
		}
	}
	return nil
}

// cancelNonMembers cancels the links to workers that are not in the run's latest topology. It does not need the task's
// mutex, whose holder may be blocked on one of those links. s may be nil.
func (s *linkSet) cancelNonMembers() {
	for _, l := range s.list() {
		if _, isMember := s.run.topology().findMember(l.receiver.Number); !isMember {
			l.cancel()
		}
	}
}

// update replaces the set by links to members, and returns those in the same order. The removed links have ended.
func (s *linkSet) update(members []workerapi.Member) (links, removed []*link) {
	previous := s.list()
	for _, member := range members {
		l := findLink(previous, member.Number)
		if l == nil {
			l = startLink(s.run, member, s.operatorIndex, s.isPeer)
		}
		links = append(links, l)
	}
	s.links.Store(new(links))
	for _, l := range previous {
		if !slices.Contains(links, l) {
			l.cancel()
			waitForClose(s.run.runtime, l.done)
			removed = append(removed, l)
		}
	}
	return links, removed
}

// close closes every link, and waits for the receivers to confirm. It fails if any link has lost records.
// s may be nil.
func (s *linkSet) close(ctx context.Context) error {
	links := s.list()
	for _, l := range links {
		l.close()
	}
	for _, l := range links {
		if err := s.run.runtime.Wait(ctx, l.done); err != nil {
			return err
		}
	}
	for _, l := range s.list() {
		if l.takeLostCount() > 0 {
			return errLinkDown
		}
	}
	return nil
}
