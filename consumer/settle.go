package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	settleTries  = 12 // about a minute
	requeueTries = 4  // it has a good alternative
)

var errNoDeadLetterQueue = errors.New("there is no dead-letter queue")

// A settlement is the SQS call that a delivery leaves the process by.
type settlement struct {
	step     step
	returnAt time.Time // when a released message is to be visible
	copy     *types.SendMessageBatchRequestEntry
	reason   error // of a dead letter
	cleanUp  func(context.Context) error

	failures int
	retryAt  time.Time
}

type step uint8

const (
	stepDelete     step = iota
	stepRelease         // change its visibility
	stepLeave           // let the queue's visibility timeout end
	stepRequeue         // copy, then delete
	stepDeadLetter      // likewise
)

// conclude acts on the verdicts of a job.
func (q *queue) conclude(j *job, verdicts []verdict) {
	for i, d := range j.deliveries {
		if verdicts[i].outcome != OutcomeRefused {
			d.origin.Attempts++
		}
	}
	if q.ref.FIFO() && len(j.deliveries) > 1 {
		q.undoOvertakers(j, verdicts)
	}
	for i, d := range j.deliveries {
		if d.job == j {
			q.act(d, verdicts[i])
		}
	}
}

func (q *queue) act(d *delivery, v verdict) {
	switch {
	case v.deletes():
		q.settle(d, settlement{step: stepDelete, cleanUp: v.cleanUp})
	case d.lease.lost:
		q.forget(d)
	case v.outcome == OutcomeRefused:
		q.join(q.detour(d.worker, v.err), d, 0)
	case v.outcome == OutcomeCanceled:
		if !q.onLastReceive(d) || !q.requeue(d, 0) {
			q.release(d, 0)
		}
	case v.outcome == OutcomePermanent:
		q.deadLetter(d, v.err)
	case v.outcome == OutcomeFailed && q.outOfAttempts(d):
		q.deadLetter(d, fmt.Errorf("failed %d times: %w", d.origin.Attempts, v.err))
	case v.outcome == OutcomeSnoozed && q.pastRedrivePolicy(d) && len(d.tail()) > 0:
		// Snoozing in place spends no receive, so SQS cannot apply the policy itself.
		q.deadLetter(d, fmt.Errorf("not done after %d runs: %w", d.origin.Attempts, v.err))
	case v.delay >= 0:
		q.retry(d, v.delay)
	default:
		q.retry(d, retryDelay(d.worker.RetryDelay, d.worker.MaxRetryDelay, d.origin.Attempts))
	}
}

func (v verdict) deletes() bool {
	return v.outcome == OutcomeSucceeded || v.outcome == OutcomeDiscarded
}

// outOfAttempts reports whether the consumer must dead-letter a message that has just failed.
func (q *queue) outOfAttempts(d *delivery) bool {
	w := d.worker
	if w.MaxAttempts > 0 && d.origin.Attempts >= w.MaxAttempts {
		return true
	}
	// SQS's own count is behind after a copy or a retry in place.
	sqsWillDoIt := q.onLastReceive(d) && w.DeadLetterQueue == "" && len(d.tail()) == 0
	return q.pastRedrivePolicy(d) && !sqsWillDoIt
}

// retry has d run again after delay, or if that is negative, after the queue's
// visibility timeout.
func (q *queue) retry(d *delivery, delay time.Duration) {
	switch {
	case len(d.tail()) > 0:
		q.retryInPlace(d, delay)
	case delay >= 0:
		q.release(d, delay)
	default:
		q.leave(d)
	}
}

func (q *queue) leave(d *delivery) {
	q.settle(d, settlement{step: stepLeave, returnAt: q.now.Add(q.setUp.Visibility)})
}

// release makes d visible after delay, and with it whatever follows it in its group.
func (q *queue) release(d *delivery, delay time.Duration) {
	q.releaseTail(d)
	q.settle(d, settlement{step: stepRelease, returnAt: q.now.Add(delay)})
}

// giveUp leaves d to SQS and its redrive policy, and says why.
func (q *queue) giveUp(d *delivery, warning string, cause error) {
	q.log.warn(warning, d.worker, "id", d.origin.ID, "error", cause)
	q.emitFor(d, EventUnhandled, cause)
	// On its last receive it will never come again, so its tail can go on. If
	// released, that would follow it to the dead-letter queue.
	if !q.onLastReceive(d) {
		q.releaseTail(d)
	}
	q.leave(d)
}

func (q *queue) deadLetter(d *delivery, reason error) {
	if d.worker.deadLetters == nil {
		q.deadLetterFailed(d, reason, errNoDeadLetterQueue)
		return
	}
	origin := d.origin
	origin.Kind, origin.Reason = sqsx.DeadLettered, reason.Error()
	entry, _ := sqsx.Copy(&d.raw, origin, q.ref.FIFO()) // better there without its reason than not at all
	q.settle(d, settlement{step: stepDeadLetter, copy: &entry, reason: reason})
}

func (q *queue) deadLetterFailed(d *delivery, reason, err error) {
	q.giveUp(d, "a message cannot be dead-lettered, and is left to SQS", fmt.Errorf("%w (its reason: %w)", err, reason))
}

// settle starts d on its way out of the process.
func (q *queue) settle(d *delivery, s settlement) {
	q.moveTo(d, settling)
	d.settlement = s
	if !d.busy { // or else the heartbeat that has it will pass it on
		q.send(d)
	}
}

// send puts a settling delivery in the outbox for its step.
func (q *queue) send(d *delivery) {
	switch step := d.settlement.step; {
	case step == stepDelete:
		q.deletes.add(d)
	case d.lease.lost:
		q.forget(d)
	case step == stepLeave && !d.lease.lengthened && q.leaseTime == q.setUp.Visibility:
		q.forget(d) // its lease already ends when it should
	case step == stepRequeue:
		q.requeues.add(d)
	case step == stepDeadLetter:
		d.worker.deadLetters.add(d)
	default:
		q.releases.add(d)
	}
}

// tryAgain reports whether d's call, which failed with err, will be repeated.
func (q *queue) tryAgain(d *delivery, err error, tries int) bool {
	s := &d.settlement
	s.failures++
	if s.failures >= tries || !mayPass(err) {
		return false
	}
	s.retryAt = q.now.Add(sqsBackoff(s.failures))
	q.sweepBy(s.retryAt)
	return true
}

func (q *queue) deleted(d *delivery, err error) {
	if err == nil {
		q.cleanUp(d)
		q.forget(d)
		return
	}
	if sqsx.IsDenied(err) {
		q.pauseRequeues(deniedRequeuePause)
	} else if d.lease.lost || !mayPass(err) {
		q.pauseRequeues(requeuePause)
	}
	if q.tryAgain(d, err, settleTries) {
		return
	}
	err = advise(err, "sqs:DeleteMessage")
	q.log.error("a message cannot be deleted, and will be delivered again", d.worker, "id", d.origin.ID, "error", err)
	q.emitFor(d, EventUnhandled, fmt.Errorf("deleting it: %w", err))
	q.noteUnsettled()
	q.releaseTail(d) // it must not overtake the repeat
	q.forget(d)
}

func (q *queue) released(d *delivery, err error) {
	if err != nil {
		if q.tryAgain(d, err, settleTries) {
			return
		}
		q.log.warn("a message cannot be released, and will return when its lease ends", d.worker,
			"id", d.origin.ID, "error", advise(err, "sqs:ChangeMessageVisibility"))
		q.noteUnsettled()
	}
	q.forget(d)
}

func (q *queue) copied(d *delivery, err error) {
	s := d.settlement
	switch {
	case err == nil && s.step == stepRequeue:
		q.holding.requeuesFail = false
		q.emitFor(d, EventRequeued, nil)
		q.settle(d, settlement{step: stepDelete})
	case err == nil:
		q.holding.deadLettersFail = false
		q.log.warn("a message was dead-lettered", d.worker, "id", d.origin.ID, "reason", s.reason)
		q.emitFor(d, EventDeadLettered, s.reason)
		q.settle(d, settlement{step: stepDelete})
	case s.step == stepRequeue:
		// With no answer the copy may exist. Repeats would add twins, which are requeued in turn.
		unanswered := sqsx.Code(err) == "" && !q.stop.begun()
		if unanswered || !q.tryAgain(d, err, requeueTries) {
			q.requeueFailed(d, err)
		}
	case !q.tryAgain(d, err, settleTries):
		q.holding.deadLettersFail = true
		q.deadLetterFailed(d, s.reason, advise(err, "sqs:SendMessage on the dead-letter queue"))
	}
}

// cleanUp removes the payload of a message that has been deleted.
func (q *queue) cleanUp(d *delivery) {
	remove := d.settlement.cleanUp
	// After a lost lease the delete may have done nothing, and a repeat needs the payload.
	if remove == nil || d.lease.lost {
		return
	}
	q.cleanups++
	q.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(q.alive, callTimeout)
		defer cancel()
		if err := catch(func() error { return remove(ctx) }); err != nil {
			q.log.warn("the payload of a deleted message cannot be removed", d.worker, "id", d.origin.ID, "error", err)
		}
		q.post(func() { q.cleanups-- })
	})
}
