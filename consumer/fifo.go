package consumer

import (
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// A group is the messages of one FIFO group that are in this process, in order.
// The next starts only once SQS has confirmed the delete of the one before, so
// that not even a repeat can run out of order.
//
// The members that one poll brought are a run. A later run means that SQS has
// taken the earlier one back, or seen it deleted.
type group struct {
	members []*delivery
}

func (q *queue) joinGroup(d *delivery) {
	// A second delivery shows that the lease on the first has ended.
	if g := q.groups[d.groupID()]; g != nil {
		i := slices.IndexFunc(g.members, func(m *delivery) bool {
			return !m.lease.lost && m.poll != d.poll && aws.ToString(m.raw.MessageId) == aws.ToString(d.raw.MessageId)
		})
		if i >= 0 {
			// They came together, so they ended together, and their handles are stale.
			for _, m := range slices.Backward(append([]*delivery{g.members[i]}, g.members[i].tail()...)) {
				q.loseLease(m)
			}
		}
	}
	g := q.groups[d.groupID()]
	if g == nil {
		g = &group{}
		q.groups[d.groupID()] = g
	}
	d.group = g
	g.members = append(g.members, d)
	q.moveTo(d, behind)
}

func (q *queue) leaveGroup(d *delivery) {
	g := d.group
	g.members = slices.DeleteFunc(g.members, func(m *delivery) bool { return m == d })
	if len(g.members) == 0 {
		delete(q.groups, d.groupID())
	} else {
		q.promote(g.members[0])
	}
}

// promote lines d up if it has come to the head of its group.
func (q *queue) promote(d *delivery) {
	if d.stage == behind && d.group.members[0] == d {
		q.enqueue(d)
	}
}

// tail is the rest of d's run that is not yet on its way out.
func (d *delivery) tail() []*delivery {
	if d.group == nil {
		return nil
	}
	var tail []*delivery
	members := d.group.members
	for _, m := range members[slices.Index(members, d)+1:] {
		if m.poll == d.poll && m.stage != settling && !m.lease.lost {
			tail = append(tail, m)
		}
	}
	return tail
}

// releaseTail gives up what follows d, which is leaving without a delete. The
// last goes first, so that no part of the run is visible without what follows it.
func (q *queue) releaseTail(d *delivery) {
	for _, m := range slices.Backward(d.tail()) {
		if m.stage == running { // in a batch with d
			q.loseLease(m)
		} else {
			q.settle(m, settlement{step: stepRelease, returnAt: q.now})
		}
	}
}

// retryInPlace keeps a failed head and its tail leased until the next attempt.
// Releasing them would spend the tail's receives on the head's failures.
func (q *queue) retryInPlace(head *delivery, delay time.Duration) {
	if delay < 0 {
		delay = q.leaseTime
	}
	q.moveTo(head, pausing)
	// Without a floor, a delay of zero would spin with no call to SQS to slow it.
	head.resumeAt = q.now.Add(max(delay, shortestBackoff))
	q.sweepBy(head.resumeAt)
}

// undoOvertakers sets aside the results of a batch's messages that follow one of
// their group that is not done with. They will run again after it.
func (q *queue) undoOvertakers(j *job, verdicts []verdict) {
	stuck := map[*group]bool{}
	for i, d := range j.deliveries {
		if stuck[d.group] {
			q.putBack(j.worker.line, []*delivery{d})
		} else if !verdicts[i].deletes() {
			stuck[d.group] = true
		}
	}
}
