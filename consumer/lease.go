package consumer

import (
	"slices"
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	shortestLease = 2 * time.Second // a heartbeat needs time to land
	// longestHold is the most that a crash can leave a waiting message hidden for.
	longestHold = 15 * time.Minute
	// A lease is renewed half way through, but a long one can wait until this is left.
	longestMargin = 2 * time.Minute
	// longestWait leaves a message that starts late an hour of SQS's twelve.
	longestWait = sqsx.MaxVisibility - time.Hour
	// A running message keeps a lengthened lease this long, so a quick one costs no call.
	shortenAfter = time.Second
)

// A lease is the time for which a delivery is ours alone.
type lease struct {
	askedAt    time.Time // when its poll began; SQS's twelve hours start no earlier
	receivedAt time.Time
	grantedAt  time.Time
	renewAt    time.Time
	expires    time.Time
	lengthened bool // beyond the queue's visibility timeout
	lost       bool
}

func newLease(askedAt, now time.Time, length time.Duration) lease {
	l := lease{askedAt: askedAt, receivedAt: now}
	l.grant(now, length)
	return l
}

func (l *lease) grant(at time.Time, length time.Duration) {
	l.grantedAt, l.expires = at, at.Add(length)
	l.renewAt = l.expires.Add(-min(length/2, longestMargin))
}

// allowed is the longest visibility that SQS would grant now, with time for the call.
func (l *lease) allowed(now time.Time) time.Duration {
	return max(l.askedAt.Add(sqsx.MaxVisibility-callTimeout).Sub(now).Truncate(time.Second), 0)
}

// extension is how long to renew a lease for. It lengthens with the time that a
// message has waited, so that a long outage costs few requests.
func extension(usual, waited time.Duration) time.Duration {
	return max(usual, min(2*waited, longestHold).Truncate(time.Second))
}

// waitingSince counts the whole outage for a held message: one that joins a long
// outage will probably wait long too.
func (d *delivery) waitingSince() time.Time {
	if d.group != nil {
		d = d.group.members[0]
	}
	if l := d.line; l != nil && l.state != flowing && l.shutAt.Before(d.lease.receivedAt) {
		return l.shutAt
	}
	return d.lease.receivedAt
}

// shortenLease puts a message that starts after a long wait back on the queue's timeout.
func (q *queue) shortenLease(d *delivery) {
	if soon := q.now.Add(shortenAfter); d.lease.lengthened && soon.Before(d.lease.renewAt) {
		d.lease.renewAt = soon
		q.sweepBy(soon)
	}
}

func (q *queue) sweepBy(t time.Time) {
	if t.Before(q.sweepAt) {
		q.sweepAt = t
	}
}

// sweep does all that has come due for single deliveries.
func (q *queue) sweep() {
	if q.now.Before(q.sweepAt) {
		return
	}
	q.sweepAt = q.now.Add(time.Hour)
	for _, d := range slices.Clone(q.deliveries) {
		q.tend(d)
	}

	var due, early []*delivery
	for _, d := range q.deliveries {
		l := &d.lease
		switch {
		case d.busy || l.lost || l.allowed(q.now) <= l.expires.Sub(q.now) && !l.lengthened:
		case !q.now.Before(l.renewAt):
			due = append(due, d)
		default:
			q.sweepBy(l.renewAt)
			if q.now.Sub(l.grantedAt) >= l.renewAt.Sub(q.now) {
				early = append(early, d)
			}
		}
	}
	// A call costs the same however full it is.
	spare := (sqsx.MaxBatch - len(due)%sqsx.MaxBatch) % sqsx.MaxBatch
	due = append(due, early[:min(spare, len(early))]...)
	for chunk := range slices.Chunk(due, sqsx.MaxBatch) {
		q.renew(chunk)
	}
}

func (q *queue) tend(d *delivery) {
	passed := func(t time.Time) bool {
		if q.now.Before(t) {
			q.sweepBy(t)
			return false
		}
		return true
	}
	if d.stage != absent && !d.lease.lost && passed(d.lease.expires) {
		q.loseLease(d)
	}
	switch {
	case d.stage.waits() && passed(d.lease.askedAt.Add(longestWait)):
		q.handBack(d)
	case d.stage == pausing && passed(d.resumeAt):
		q.enqueue(d)
	case d.stage == settling && passed(d.settlement.retryAt) && !d.busy: // in this order, so that the wake-up is kept
		q.send(d)
	case d.stage == queued && d.line.state == shut:
		q.rescue(d) // in case copies were failing when it arrived
	}
}

func (q *queue) renew(deliveries []*delivery) {
	askedAt, timeout := q.now, callTimeout
	lengths := make([]time.Duration, len(deliveries))
	for i, d := range deliveries {
		l := &d.lease
		lengths[i] = q.leaseTime
		if d.stage.waits() {
			lengths[i] = extension(q.leaseTime, q.now.Sub(d.waitingSince()))
		}
		lengths[i] = min(lengths[i], l.allowed(q.now))
		// Until the reply comes, assume the worst of the old lease and the new.
		l.lengthened = l.lengthened || lengths[i] > q.leaseTime
		if shorter := q.now.Add(lengths[i]); shorter.Before(l.expires) {
			l.expires = shorter
			q.sweepBy(shorter)
		}
		// A call that hangs must leave time for another.
		timeout = min(timeout, max(l.expires.Sub(q.now)/2, time.Second))
		d.busy = true
	}
	q.changeVisibility(deliveries, lengths, timeout, func(i int, err error) {
		q.renewed(deliveries[i], askedAt, lengths[i], err)
	})
}

func (q *queue) renewed(d *delivery, askedAt time.Time, length time.Duration, err error) {
	l := &d.lease
	switch {
	case d.stage == absent || l.lost:
	case err == nil:
		l.grant(askedAt, length)
		l.lengthened = length > q.leaseTime
		if d.stage == running {
			q.shortenLease(d)
		}
	case refusesMessage(err) && d.stage == settling && d.settlement.step == stepDelete:
		l.renewAt = l.expires // a delete whose reply was lost may have worked; its repeat will tell
	case refusesMessage(err):
		q.loseLease(d)
	default:
		q.log.warn("cannot extend leases; will keep trying", nil, "error", advise(err, "sqs:ChangeMessageVisibility"))
		l.renewAt = q.now.Add(jitter(min(max(l.expires.Sub(q.now)/4, shortestBackoff), longestBackoff)))
	}
	if d.stage == settling && !q.now.Before(d.settlement.retryAt) {
		q.send(d)
	}
}

// loseLease gives up a message that another process may now have.
func (q *queue) loseLease(d *delivery) {
	d.lease.lost = true
	q.releaseTail(d)
	if d.stage == settling {
		q.pauseRequeues(requeuePause)
		return // its call may still work
	}
	q.log.warn("a message's lease was lost, so it may run elsewhere", d.worker, "id", d.origin.ID)
	q.emitFor(d, EventLeaseLost, ErrLeaseLost)
	if d.stage == running {
		d.job.cancel(ErrLeaseLost)
	} else {
		q.forget(d)
	}
}
