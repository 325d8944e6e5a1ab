package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

func TestDefaultsAreFiveFailuresAndTenSeconds(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{})
		calls(t, b, "ffffsfffff")
		equal(t, "error", refusal(t, b).Error(), `breaker "payments" is open: 5 failures in a row; try again in 10s`)
		time.Sleep(10*time.Second - time.Millisecond)
		refused(t, b)
		time.Sleep(time.Millisecond)
		ticket := probe(t, b)
		equal(t, "reason", refusal(t, b).Reason, "a probe is running")
		finish(t, b, ticket, nil)
		calls(t, b, "ffff")
		isClosed(t, b)
	})
}

func TestFailureRateNeedsMinCallsAndDecidesAlone(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureRate: 0.7, MinCalls: 10})
		calls(t, b, "ffffffsss")
		isClosed(t, b)
		calls(t, b, "f")
		equal(t, "reason", refusal(t, b).Reason, "7 of 10 calls failed")

		time.Sleep(10 * time.Second)
		calls(t, b, "sf")
		isClosed(t, b) // the window starts afresh
	})
}

func TestFailuresSlideOutOfTheWindow(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureRate: 0.5, MinCalls: 4, Window: 10 * time.Second})
		calls(t, b, "ff")
		time.Sleep(6 * time.Second)
		calls(t, b, "f")
		time.Sleep(6 * time.Second)
		calls(t, b, "sssf")
		isClosed(t, b)
		calls(t, b, "f")
		equal(t, "reason", refusal(t, b).Reason, "3 of 6 calls failed")
	})
}

func TestWindowIsExactlyAsLongAsAsked(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureRate: 1, MinCalls: 2, Window: 10 * time.Second})
		calls(t, b, "f")
		time.Sleep(10 * time.Second)
		calls(t, b, "f")
		time.Sleep(10*time.Second - time.Millisecond)
		calls(t, b, "f")
		refused(t, b)
	})
}

func TestFailureLimitOutlastsTheWindow(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureLimit: 3, FailureRate: 0.5, Window: time.Second})
		calls(t, b, "ff")
		time.Sleep(time.Minute)
		calls(t, b, "f")
		equal(t, "reason", refusal(t, b).Reason, "3 failures in a row")
	})
}

func TestSlowSuccessIsAFailure(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureLimit: 1, SlowCall: time.Second})
		takes := func(d time.Duration) {
			must(t, b.Do(t.Context(), func(context.Context) error { time.Sleep(d); return nil }))
		}
		takes(time.Second)
		isClosed(t, b)
		takes(time.Second + time.Millisecond)
		refused(t, b)
	})
}

func TestOpenTimeDoublesToItsCapAndStartsOverAfterClosing(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureLimit: 1, ResetTimeout: time.Second, MaxResetTimeout: 5 * time.Second})
		for i := range 70 { // past what a shift can hold
			calls(t, b, "f")
			want := min(time.Second<<min(i, 3), 5*time.Second)
			equal(t, "open time", refusal(t, b).RetryAfter, want)
			time.Sleep(want)
		}
		calls(t, b, "sf")
		equal(t, "open time", refusal(t, b).RetryAfter, time.Second)
	})
}

// rampUp has callers retry as fast as Wait lets them, and returns the admissions in each second.
func rampUp(t *testing.T, stores ...*breaker.Store) (perSecond [4]int64) {
	cfg := breaker.Config{FailureLimit: 1, RampUp: 10 * time.Second}
	first := newBreaker(t, stores[0], cfg)
	calls(t, first, "f")
	wait(t, first)
	calls(t, first, "s")

	closed := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second-time.Millisecond)
	defer cancel()
	var wg sync.WaitGroup
	for _, store := range stores {
		b := newBreaker(t, store, cfg)
		for range 3 {
			wg.Go(func() {
				for tries := 0; ctx.Err() == nil && tries < 500; tries++ {
					if ticket, err := b.Admit(ctx); err == nil {
						atomic.AddInt64(&perSecond[time.Since(closed)/time.Second], 1)
						ticket.Done(breaker.Ignored, nil)
					} else {
						_, _ = b.Wait(ctx)
					}
				}
			})
		}
	}
	wg.Wait()

	time.Sleep(10*time.Second - time.Since(closed))
	for range 700 { // more than the last step would allow at once
		isClosed(t, first)
	}
	return perSecond
}

func TestRampUpLimitsCallersThatRetryAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		equal(t, "admissions a second", rampUp(t, store), [4]int64{5, 10, 20, 40})
	})
}

func TestRampUpIsOneAllowanceForTheFleet(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		equal(t, "admissions a second", rampUp(t, join(), join(), join()), [4]int64{5, 10, 20, 40})
	})
}

func TestRampUpSavesUpLittle(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureLimit: 1, RampUp: time.Hour})
		calls(t, b, "f")
		wait(t, b)
		calls(t, b, "s")
		time.Sleep(time.Minute)
		calls(t, b, "ss")
		equal(t, "reason", refusal(t, b).Reason, "it is ramping up")
	})
}

func TestClassifierDecidesWhatCounts(t *testing.T) {
	errDeclined, errInvalid := errors.New("declined"), errors.New("invalid")
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		b := newBreaker(t, store, breaker.Config{FailureLimit: 2, Classify: func(err error) breaker.Outcome {
			if err == nil {
				t.Error("Classify saw nil")
			}
			return map[error]breaker.Outcome{errDeclined: breaker.Success, errInvalid: breaker.Ignored}[err]
		}})
		other := fmt.Errorf("wrapped: %w", &breaker.OpenError{Name: "other"})
		for _, err := range []error{nil, errDown, errDeclined, errDown, errInvalid, other, errDown} {
			equal(t, "Do", b.Do(t.Context(), func(context.Context) error { return err }), err)
		}
		refused(t, b)
	})
}
