package consumer

import (
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	shortestRequeueDelay = 2 * time.Second
	// After copies fail, messages are held without them for a while.
	requeuePause       = 10 * time.Second
	deniedRequeuePause = 5 * time.Minute
)

// holding is what a queue knows of its own ability to make copies.
type holding struct {
	requeuesFail       bool // until one works again
	requeuePausedUntil time.Time
	warnedDenied       bool
	deadLettersFail    bool
}

func (q *queue) canRequeue() bool {
	return !q.DisableRequeue && !q.ref.FIFO() && !q.now.Before(q.holding.requeuePausedUntil)
}

// pauseRequeues stops copies while they fail, or their originals are not deleted in
// time. Each could be a twin, and a long outage would double the queue again and again.
func (q *queue) pauseRequeues(d time.Duration) {
	if until := q.now.Add(d); until.After(q.holding.requeuePausedUntil) {
		q.holding.requeuePausedUntil = until
	}
}

// requeue replaces d by a copy, which has all its receives ahead of it. It
// reports false, and changes nothing, if it cannot.
func (q *queue) requeue(d *delivery, delay time.Duration) bool {
	if d.uncopyable || !q.canRequeue() {
		return false
	}
	origin := d.origin
	origin.Kind = sqsx.Requeued
	entry, marked := sqsx.Copy(&d.raw, origin, false)
	if !marked {
		d.uncopyable = true
		return false
	}
	if q.setUp.Delay > 0 {
		delay = max(delay, time.Second) // none at all would mean the queue's own
	}
	entry.DelaySeconds = sqsx.Seconds(min(delay, sqsx.MaxDelay))
	q.settle(d, settlement{step: stepRequeue, copy: &entry})
	return true
}

// requeueFailed returns d to its line, where it is safe under its lease.
func (q *queue) requeueFailed(d *delivery, err error) {
	h := &q.holding
	switch {
	case sqsx.IsDenied(err):
		h.requeuesFail = true
		q.pauseRequeues(deniedRequeuePause)
		if !h.warnedDenied {
			h.warnedDenied = true
			q.log.warn("requeue is denied, so each stop costs waiting messages a receive, and polling pauses at MaxHeld; "+
				"allow sqs:SendMessage on this queue (and kms:GenerateDataKey if it uses KMS), or set DisableRequeue", nil, "error", err)
		}
	case mayPass(err):
		h.requeuesFail = true
		q.pauseRequeues(requeuePause)
		q.log.warn("cannot requeue messages for now, so they are held", nil, "error", err)
	default:
		d.uncopyable = true
		q.log.warn("SQS refused the copy of a message, so it is held", d.worker, "id", d.origin.ID, "error", err)
	}
	q.putBack(d.worker.line, []*delivery{d})
}

// handBack returns a message that has not started to the queue, with whatever
// follows it in its group. It is copied where that is possible, and not merely
// released: SQS's count of receives then stays a count of real attempts.
func (q *queue) handBack(d *delivery) {
	if q.requeue(d, 0) {
		return
	}
	var delay time.Duration
	if d.stage == pausing {
		delay = d.resumeAt.Sub(q.now)
	}
	q.release(d, delay)
}

// rescue requeues a held message that a crash would otherwise dead-letter.
func (q *queue) rescue(d *delivery) {
	// Where only SQS can dead-letter it, a fresh count would let poison live for ever.
	escapes := q.pastRedrivePolicy(d) && (q.holding.deadLettersFail || d.worker.deadLetters == nil)
	if !q.onLastReceive(d) || escapes {
		return
	}
	var delay time.Duration
	if q.setUp.MaxReceiveCount == 1 { // the copy too will arrive on its last receive
		delay = requeueDelay(q.now.Sub(d.line.shutAt))
	}
	q.requeue(d, delay)
}

// requeueDelay grows with the outage, so that copies come round ever more
// rarely, yet are back within half its length once it ends.
func requeueDelay(outage time.Duration) time.Duration {
	return jitter(max(outage/2, shortestRequeueDelay))
}

// waiting is what counts against the hold bound.
func (q *queue) waiting() amount {
	all := q.stages[behind].plus(q.stages[pausing]).plus(q.stages[queued]).plus(q.stages[batched])
	// Batches have a bound of their own, and could never fill under a smaller one.
	all.bytes += q.stages[filling].bytes
	// SQS sends a group's next nine along unasked. Counting those of groups that
	// are moving would starve the slots.
	moving := q.stages[running].count + q.stages[settling].count
	all.count -= min(q.stages[behind].count, moving*(sqsx.MaxBatch-1))
	return all
}

func (q *queue) pastBound() bool {
	waiting := q.waiting()
	if q.holding.requeuesFail { // polling stops at the bound, so that is where to try again
		waiting = waiting.plus(amount{1, 1})
	}
	return waiting.count > q.MaxHeld || waiting.bytes > q.MaxHeldBytes
}

// shed requeues the newest held messages while more wait than the bound allows.
func (q *queue) shed() {
	for _, kept := range []int{1, 0} { // if there is room, each line keeps one to be its probe
		if !q.pastBound() || !q.canRequeue() {
			return
		}
		for _, w := range q.workers {
			for l := range w.lines {
				q.shedFrom(l, kept)
			}
		}
	}
}

func (q *queue) shedFrom(l *line, kept int) {
	if l.state == flowing {
		return
	}
	delay := requeueDelay(q.now.Sub(l.shutAt))
	for i := len(l.waiting) - 1; i >= kept && q.pastBound(); i-- {
		q.requeue(l.waiting[i], delay)
	}
}

// room is how many more messages may be fetched under the hold bound.
func (q *queue) room() int {
	var held amount
	for _, w := range q.workers {
		held = held.plus(w.held())
	}
	fixed := q.waiting()
	if q.holding.requeuesFail {
		fixed = fixed.plus(q.stages[settling]) // copies that will probably come back
	} else if q.canRequeue() && !q.pastBound() {
		fixed = fixed.minus(held) // shed makes way for what arrives
	}
	if fixed.count < q.MaxHeld && fixed.bytes < q.MaxHeldBytes {
		// Half, since a reply takes twice its size while it is decoded.
		fit := float64(q.MaxHeldBytes-fixed.bytes) / 2 / max(q.poller.size, 1)
		return min(q.MaxHeld-fixed.count, max(int(fit), 1))
	}
	q.reached(q.holding.requeuePausedUntil)
	if held.count+q.stages[pausing].count > 0 && (!q.canRequeue() || held.count > q.MaxHeld) {
		q.log.error("polling is paused: the hold bound is reached and held messages cannot be requeued, so healthy workers wait too; "+
			"raise MaxHeld, allow requeue, or give the blocked worker a queue of its own", nil, "waiting", q.waiting().count)
	} else if w := q.swamped(); w != nil {
		q.log.warn("polling is paused: a busy worker's messages fill the hold bound, so other workers wait too; "+
			"raise its Concurrency, or give it a queue of its own", w, "waiting", len(w.line.waiting))
	}
	return 0
}

// swamped is a worker that needs more than a second for what it has waiting, if
// that keeps another from polling.
func (q *queue) swamped() *worker {
	for _, w := range q.workers {
		if pace := w.pace(); len(q.workers) > 1 && w.line.state == flowing && pace > 0 && float64(len(w.line.waiting)) > pace {
			return w
		}
	}
	return nil
}
