package consumer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

// A job is what takes one slot: a message, or a batch of them.
type job struct {
	worker     *worker
	deliveries []*delivery
	tries      *line // set if the job is that line's trial
	cancel     context.CancelCauseFunc
	startedAt  time.Time
}

// dispatch fills w's free slots.
func (q *queue) dispatch(w *worker) {
	w.pruneDetours()
	for l := range w.lines {
		q.try(l)
	}
	l := w.line
	if l.state != flowing {
		return
	}
	if w.Batch != nil {
		q.dispatchBatches(w)
		return
	}
	for w.freeSlots() > 0 && len(l.waiting) > 0 {
		q.startJob(w, []*delivery{l.waiting[0]}, nil)
	}
}

func (q *queue) startJob(w *worker, deliveries []*delivery, tries *line) *job {
	// Handlers outlive the start of a stop, so the queue alone cancels them.
	ctx, cancel := context.WithCancelCause(q.values)
	j := &job{worker: w, deliveries: deliveries, tries: tries, cancel: cancel, startedAt: q.now}
	w.slots++
	for _, d := range deliveries {
		q.moveTo(d, running)
		d.job = j
		q.shortenLease(d)
	}
	q.runners.do(func() {
		var verdicts []verdict
		var refusal error
		// Deferred, so that a handler that ends its goroutine still frees its slot.
		defer func() {
			cancel(nil)
			q.post(func() { q.finished(j, verdicts, refusal) })
		}()
		var ticket *breaker.Ticket
		if ticket, refusal = q.admit(ctx, j); refusal == nil {
			verdicts = make([]verdict, len(deliveries))
			q.handle(ctx, j, ticket, verdicts)
		}
	})
	return j
}

// admit waits for the rate limit and asks the breaker. The ticket is nil for a
// worker without one. It runs in the job's task.
func (q *queue) admit(ctx context.Context, j *job) (*breaker.Ticket, error) {
	w := j.worker
	if w.limiter != nil {
		w.throttled.Add(int64(len(j.deliveries)))
		err := w.limiter.Wait(q.intake)
		w.throttled.Add(-int64(len(j.deliveries)))
		if err != nil {
			return nil, err
		}
	}
	if w.circuit == nil {
		return nil, ctx.Err()
	}
	ticket, err := w.circuit.Admit(q.values) // the store's timeout bounds it
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(ctx.Err(), q.intake.Err()); err != nil {
		ticket.Done(breaker.Ignored, nil)
		return nil, err
	}
	if ticket.Probe() && len(j.deliveries) > 1 {
		// The line had not heard that the breaker opened, and a probe is a batch of one.
		ticket.Done(breaker.Ignored, nil)
		return nil, breaker.ErrOpen
	}
	if probe := ticket.Probe(); probe || j.tries == w.line {
		q.post(func() { q.admitted(j, probe) })
	}
	return ticket, nil
}

// admitted tells a worker's line what an admission shows of its breaker.
func (q *queue) admitted(j *job, probe bool) {
	l := j.worker.line
	switch {
	case l.trial != j:
		if probe {
			q.refused(j.worker)
		}
	case probe:
		q.shut(l) // until the probe's verdict
	default:
		q.reopen(l)
	}
}

// finished frees j's slot. Either refusal says why it did not run, or there is a
// verdict for each of its messages.
func (q *queue) finished(j *job, verdicts []verdict, refusal error) {
	w := j.worker
	w.slots--
	if refusal == nil {
		w.slotTime = blend(w.slotTime, max(q.now.Sub(j.startedAt), time.Microsecond), 32)
	} else if errors.Is(refusal, breaker.ErrOpen) {
		q.refused(w)
	}
	if l := j.tries; l != nil && l.trial == j {
		if refusal == nil && verdicts[0].outcome == OutcomeSucceeded {
			q.reopen(l)
		} else {
			q.shut(l)
		}
	}
	if refusal != nil {
		q.putBack(w.line, j.deliveries)
		return
	}
	q.conclude(j, verdicts)
}
