package breaker

import (
	"errors"
	"fmt"

	"github.com/sony/gobreaker/v2"
)

// tripwire decides when a closed local circuit opens. It lasts for one closed period: gobreaker's
// open time can be neither lengthened nor cut short, so the circuit keeps that part itself.
//
// Each rule has a gobreaker of its own, because one with a window forgets a run of failures as
// the window slides.
type tripwire struct {
	inARow, byRate *gobreaker.CircuitBreaker[struct{}]

	policy *policy // of the outcome being counted
	reason string
}

var errFailure = errors.New("failure")

// count returns the reason to open, or "" if there is none.
func (w *tripwire) count(p *policy, outcome Outcome) string {
	w.policy = p
	call := func() (struct{}, error) {
		if outcome == Failure {
			return struct{}{}, errFailure
		}
		return struct{}{}, nil
	}

	if w.inARow == nil {
		w.inARow = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{ReadyToTrip: w.tooManyInARow})
	}
	_, _ = w.inARow.Execute(call)
	if w.reason != "" || p.failureRate == 0 {
		return w.reason
	}

	if w.byRate == nil {
		w.byRate = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
			Interval:     windowBuckets * p.bucket,
			BucketPeriod: p.bucket,
			ReadyToTrip:  w.rateTooHigh,
		})
	}
	_, _ = w.byRate.Execute(call)
	return w.reason
}

func (w *tripwire) tooManyInARow(counts gobreaker.Counts) bool {
	streak := int(counts.ConsecutiveFailures)
	if limit := w.policy.failureLimit; limit == 0 || streak < limit {
		return false
	}
	w.reason = fmt.Sprintf("%d failures in a row", streak)
	if streak == 1 {
		w.reason = "1 failure"
	}
	return true
}

func (w *tripwire) rateTooHigh(counts gobreaker.Counts) bool {
	calls := int(counts.TotalSuccesses + counts.TotalFailures)
	if calls < w.policy.minCalls || float64(counts.TotalFailures)/float64(calls) < w.policy.failureRate {
		return false
	}
	w.reason = fmt.Sprintf("%d of %d calls failed", counts.TotalFailures, calls)
	return true
}
