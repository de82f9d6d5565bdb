package engine

import "math"

// outputRouter selects the link for each record that a task emits.
type outputRouter struct {
	// downstream is nil in the pipeline's last operator. It has a mutex of its own.
	downstream *linkSet
	// blockedTime measures backpressure on the last operator of a stage. An earlier operator waits for its own stage,
	// and has nil.
	blockedTime *stopwatch
	// emittedCount is the records that the meter has yet to count.
	emittedCount int64

	// links lead to every downstream worker that holds data, and workingLinks to those that take new records.
	links, workingLinks []*link
	// linksByGroup is nil if the next operator's route is [Spread]. Records then go to spreadLink until its batch is
	// sent, and spreadIndex is the round-robin position in workingLinks.
	linksByGroup *[KeyGroups]*link
	spreadLink   *link
	spreadIndex  int
}

// reroute routes to the workers that run next in t. It returns the links that it has removed.
func (r *outputRouter) reroute(t topology, next OperatorSpec) (removed []*link) {
	members := t.listMembers(next.Stage, holdsData)
	r.links, removed = r.downstream.update(members)
	r.workingLinks, r.spreadLink, r.spreadIndex = nil, nil, 0
	for i, member := range members {
		if member.Phase.Working() {
			r.workingLinks = append(r.workingLinks, r.links[i])
		}
	}
	if next.Route != Spread {
		r.linksByGroup = new([KeyGroups]*link)
		for group, ownerNumber := range t.assignOwners(next) {
			r.linksByGroup[group] = findLink(r.links, ownerNumber)
		}
	}
	return removed
}

// selectLink returns the link for a record of group, or nil if the next operator has no worker.
func (r *outputRouter) selectLink(group int) *link {
	if r.linksByGroup != nil {
		return r.linksByGroup[group]
	}
	if r.spreadLink == nil {
		r.rotateSpreadLink()
	}
	return r.spreadLink
}

// rotateSpreadLink selects the next link in round-robin order that has credit or, if none has, the least overdrawn.
func (r *outputRouter) rotateSpreadLink() {
	maxCredit := int64(math.MinInt64)
	for range r.workingLinks {
		r.spreadIndex = (r.spreadIndex + 1) % len(r.workingLinks)
		l := r.workingLinks[r.spreadIndex]
		if credit := l.credit(); credit > maxCredit {
			maxCredit, r.spreadLink = credit, l
		}
		if maxCredit > 0 {
			return
		}
	}
}

// flushLink sends the batch of l, and blocks under backpressure.
func (r *outputRouter) flushLink(l *link) {
	l.flush(r.blockedTime)
	r.spreadLink = nil
}

func (r *outputRouter) flush() {
	for _, l := range r.links {
		r.flushLink(l)
	}
}
