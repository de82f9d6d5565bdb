package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// getDefaultGroup returns the consumer group of a job that names none. It is the same for all jobs of a cluster.
func getDefaultGroup(job workerapi.Assignment) string {
	return "mantid-" + job.Cluster + workerapi.GetUIDSuffix(job.UID)
}

// formatClientID returns a worker's Kafka client id, which the other workers of its job see in the consumer group.
func formatClientID(job workerapi.Assignment, generation uint64) string {
	return fmt.Sprintf("mantid-%s-%d-%d", job.UID, generation, job.Number)
}

// isStaleMember reports whether a client id is of an earlier generation of the job, and of a worker that has ended or
// of this one. Any other worker leaves the group by itself, and would fail if it were removed first.
func isStaleMember(clientID string, job workerapi.Assignment, generation uint64) bool {
	suffix, isOfJob := strings.CutPrefix(clientID, "mantid-"+job.UID+"-")
	var memberGeneration uint64
	var number int
	if _, err := fmt.Sscanf(suffix, "%d-%d", &memberGeneration, &number); err != nil || !isOfJob {
		return false
	}
	isLive := slices.ContainsFunc(job.Members, func(m workerapi.Member) bool { return m.Number == number })
	return memberGeneration < generation && (number == job.Number || !isLive)
}

// removeStaleMembers takes the job's failed workers out of the consumer group, whose rebalance would otherwise wait
// for their sessions to time out. It retries until it succeeds or ctx ends.
func (c *consumer) removeStaleMembers(ctx context.Context, client *kgo.Client) {
	for retry := (backoff.Backoff{}); c.runtime.Generation > 0; {
		if c.tryRemoveStaleMembers(ctx, client) == nil || !retry.Wait(ctx) {
			return
		}
	}
}

func (c *consumer) tryRemoveStaleMembers(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	groups, err := kadm.NewClient(client).DescribeGroups(ctx, c.Group)
	if err = cmp.Or(err, groups.Error()); err != nil {
		return err
	}
	for _, member := range groups[c.Group].Members {
		if !isStaleMember(member.ClientID, c.runtime.Job, c.runtime.Generation) {
			continue
		}
		request := kmsg.NewPtrLeaveGroupRequest()
		request.Group, request.MemberID = c.Group, member.MemberID
		request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: member.MemberID, Reason: new("its worker failed")}}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
	}
	return nil
}
