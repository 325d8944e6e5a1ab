package consumer

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

var errUnfinished = errors.New("the handler did not return")

// An attempt is one message's part in a run.
type attempt struct {
	message *Message
	err     error
	// reached is whether the handler was given the message. If not, the attempt
	// says nothing of the dependency.
	reached bool
	// unloaded is set if the body could not be fetched, so that nothing may run.
	unloaded bool
	cleanUp  func(context.Context) error
}

// handle runs an admitted job, fills in its verdicts, and tells the breaker. It
// runs in the job's task.
func (q *queue) handle(ctx context.Context, j *job, ticket *breaker.Ticket, verdicts []verdict) {
	w := j.worker
	ctx, cancel := context.WithTimeoutCause(ctx, w.Timeout, ErrTimeout)
	defer cancel()
	probe := ticket != nil && ticket.Probe()
	if ticket != nil {
		ctx = ticket.Context(ctx)
	}
	if probe {
		// The whole fleet waits for a probe, so one that hangs must give up its turn.
		overdue := time.AfterFunc(w.Timeout, func() { ticket.Done(breaker.Failure, ErrTimeout) })
		defer overdue.Stop()
		defer context.AfterFunc(q.alive, func() { ticket.Done(breaker.Ignored, nil) })()
	}

	attempts := make([]attempt, len(j.deliveries))
	for i, d := range j.deliveries {
		attempts[i] = attempt{message: q.message(d), err: errUnfinished, reached: true}
	}
	began := time.Now()
	// Deferred, since runtime.Goexit in a handler skips everything else.
	defer func() {
		took := time.Since(began)
		for i, a := range attempts {
			verdicts[i] = judge(a.err, context.Cause(ctx))
			verdicts[i].cleanUp = a.cleanUp
		}
		if ticket != nil {
			w.tellBreaker(ticket, attempts, verdicts)
		}
		for i, d := range j.deliveries {
			q.logRun(d, verdicts[i])
			q.emit(Event{
				Kind: EventHandled, Worker: w.Type, MessageID: d.origin.ID, Outcome: verdicts[i].outcome, Err: verdicts[i].err,
				Duration: took, Age: began.Sub(d.origin.Sent()), Attempt: d.origin.Attempts + 1, Probe: probe,
			})
		}
	}()

	if q.Payloads != nil {
		for i := range attempts {
			attempts[i].load(ctx, q.Payloads)
		}
	}
	if w.Batch != nil {
		w.runBatch(ctx, attempts)
	} else if !attempts[0].unloaded {
		w.runOne(ctx, &attempts[0])
	}
}

func (w *worker) tellBreaker(ticket *breaker.Ticket, attempts []attempt, verdicts []verdict) {
	outcome, cause := w.count(attempts, verdicts)
	if err := catch(func() error { ticket.Done(outcome, cause); return nil }); err != nil {
		w.queue.log.error("the breaker's Redact panicked", w, "error", err)
	}
}

func (a *attempt) load(ctx context.Context, payloads *Payloads) {
	err := guard(ctx, func() (err error) {
		a.cleanUp, err = payloads.load(ctx, a.message)
		return err
	})
	if err != nil {
		a.err, a.reached, a.unloaded = err, false, true
	}
}

func (w *worker) runOne(ctx context.Context, a *attempt) {
	if w.chain == nil {
		a.err = guard(ctx, func() error { return w.Handler(ctx, a.message) })
		return
	}
	w.runChain(ctx, a, w.Handler)
}

func (q *queue) logRun(d *delivery, v verdict) {
	if v.outcome != OutcomeFailed && v.outcome != OutcomeDiscarded {
		return
	}
	if crash, ok := errors.AsType[*PanicError](v.err); ok {
		q.log.error("a handler panicked", d.worker, "id", d.origin.ID, "error", v.err, "stack", string(crash.Stack))
	} else if v.outcome == OutcomeFailed {
		q.log.warn("a handler failed", d.worker, "id", d.origin.ID, "attempt", d.origin.Attempts+1, "error", v.err)
	} else {
		q.log.warn("a message was discarded", d.worker, "id", d.origin.ID, "error", v.err)
	}
}

// guard calls the user's code, and makes its panic or its timeout show in its error.
func guard(ctx context.Context, call func() error) error {
	return markTimeout(ctx, catch(call))
}

func markTimeout(ctx context.Context, err error) error {
	if err != nil && errors.Is(context.Cause(ctx), ErrTimeout) && !errors.Is(err, ErrTimeout) {
		return timeoutError{err}
	}
	return err
}

// catch turns a panic into an error. That includes one in the methods of the error
// that call returns, such as a nil pointer's, which would otherwise strike later.
func catch(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	if err = call(); err != nil {
		_, _ = err.Error(), errors.Is(err, errUnfinished)
	}
	return err
}

// timeoutError adds ErrTimeout to an error. Joining the two would disarm a Discard.
type timeoutError struct{ err error }

func (e timeoutError) Error() string        { return ErrTimeout.Error() + ": " + e.err.Error() }
func (e timeoutError) Unwrap() error        { return e.err }
func (e timeoutError) Is(target error) bool { return target == ErrTimeout }
