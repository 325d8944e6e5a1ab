package consumer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

// A verdict is what a run decided for one message.
type verdict struct {
	outcome Outcome
	err     error
	delay   time.Duration // negative unless the handler chose one
	cleanUp func(context.Context) error
}

// OutcomeOf says what a handler's error means, given the handler's context, so that
// middleware can tell a [Snooze] or a cancellation from a failure.
func OutcomeOf(ctx context.Context, err error) Outcome { return judge(err, context.Cause(ctx)).outcome }

// judge reads a handler's error. cause is why its context ended, if it did.
func judge(err, cause error) verdict {
	v := verdict{outcome: OutcomeFailed, err: err, delay: -1}
	if err == nil {
		v.outcome = OutcomeSucceeded
		return v
	}
	if d := findDirective(err, false); d != nil {
		v.outcome = d.outcome
		if d.outcome == OutcomeFailed || d.outcome == OutcomeSnoozed {
			v.delay = d.delay
		}
	}
	// Neither of these is the message's fault, so no wrapper may drop it for them.
	interrupted := errors.Is(cause, ErrLeaseLost) || errors.Is(cause, ErrDrainTimeout)
	if interrupted && (v.outcome == OutcomeFailed || errors.Is(err, context.Canceled) || errors.Is(err, cause)) {
		v.outcome = OutcomeCanceled
	} else if errors.Is(err, breaker.ErrOpen) {
		v.outcome = OutcomeRefused
	}
	return v
}

// findDirective is errors.As, except that a Discard does not speak for the other
// errors that it was joined with.
func findDirective(err error, joined bool) *directive {
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As would do
	case *directive:
		if joined && err.outcome == OutcomeDiscarded {
			return nil
		}
		return err
	case interface{ Unwrap() error }:
		return findDirective(err.Unwrap(), joined)
	case interface{ Unwrap() []error }:
		parts := err.Unwrap()
		for _, part := range parts {
			if d := findDirective(part, joined || len(parts) > 1); d != nil {
				return d
			}
		}
	}
	return nil
}

// count is what the breaker is told of a run. One success shows that the
// dependency works, whatever became of the rest of a batch.
func (w *worker) count(attempts []attempt, verdicts []verdict) (breaker.Outcome, error) {
	outcome, cause := breaker.Ignored, error(nil)
	for i, v := range verdicts {
		if !attempts[i].reached {
			continue
		}
		switch w.countOne(v) {
		case breaker.Success:
			return breaker.Success, nil
		case breaker.Failure:
			outcome, cause = breaker.Failure, v.err
		}
	}
	return outcome, cause
}

func (w *worker) countOne(v verdict) breaker.Outcome {
	if v.outcome == OutcomeSucceeded {
		return breaker.Success
	}
	if v.outcome == OutcomeCanceled || errors.Is(v.err, errBlameless) {
		return breaker.Ignored
	}
	if classify := w.circuit.classify; classify != nil {
		var outcome breaker.Outcome
		if err := catch(func() error { outcome = classify(v.err); return nil }); err != nil {
			w.queue.log.error("the breaker's classifier panicked, so the usual verdict stands", w, "error", err)
		}
		if outcome != breaker.Unclassified {
			return outcome
		}
	}
	if v.outcome == OutcomeFailed {
		return breaker.Failure
	}
	return breaker.Ignored
}

// split gives each message of a batch its share of the handler's error.
func split(err error, messages []*Message) BatchError {
	shares := make(BatchError, len(messages))
	each, wrapper := findBatchError(err)
	if each == nil {
		for _, m := range messages {
			shares[m] = err
		}
		return shares
	}
	for _, m := range messages {
		shares[m] = nil
	}
	for m, own := range each {
		if _, known := shares[m]; !known {
			return split(errStrayResult, messages)
		}
		if own != nil && wrapper != nil {
			wrapped := *wrapper
			wrapped.err = own
			own = &wrapped
		}
		shares[m] = own
	}
	return shares
}

var errStrayResult = errors.New("a key of the BatchError is not one of the batch's messages")

// findBatchError returns the BatchError in err and the outermost directive around
// it. One that was joined with another error does not speak for that one.
func findBatchError(err error) (each BatchError, wrapper *directive) {
	for ; err != nil; err = errors.Unwrap(err) {
		switch err := err.(type) { //nolint:errorlint // errors.As would look inside joins
		case *directive:
			wrapper = cmp.Or(wrapper, err)
		case BatchError:
			if err == nil {
				return BatchError{}, wrapper
			}
			return err, wrapper
		}
	}
	return nil, nil
}
