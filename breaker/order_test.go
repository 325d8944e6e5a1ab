package breaker_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

func TestExpiredHoldLeavesTheBreakerAsItWas(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		operator, b := join(), newBreaker(t, join(), hairTrigger)
		hold := breaker.Order{Action: breaker.HoldOpen, For: 5 * time.Second}
		until := apply(t, operator, hold).Order.Until
		equal(t, "RetryAfter", refusal(t, b).RetryAfter, 5*time.Second)
		time.Sleep(time.Minute)
		s := status(t, operator)
		equal(t, "order", s.Order, nil)
		equal(t, "closed since its expiry", s.State == breaker.Closed && s.Since.Equal(until), true)

		calls(t, b, "f")
		apply(t, operator, hold)
		equal(t, "wait", took(func() { equal(t, "state", wait(t, b), breaker.HalfOpen) }), 5*time.Second)
	})
}

func TestHoldOutranksProbes(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		store := join()
		b := newBreaker(t, store, hairTrigger)
		due(t, b)
		running := probe(t, b)
		apply(t, store, breaker.Order{Action: breaker.HoldOpen})
		finish(t, b, running, nil)
		apply(t, store, breaker.Order{Action: breaker.ProbeNow})
		time.Sleep(30 * 24 * time.Hour)
		equal(t, "reason", refusal(t, b).Reason, "held open by order")
	})
}

func TestProbeNowStartsNoSecondProbe(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		store := join()
		b := newBreaker(t, store, hairTrigger)
		equal(t, "state", apply(t, store, breaker.Order{Action: breaker.ProbeNow}).State, breaker.Closed)
		due(t, b)
		running := probe(t, b)
		apply(t, store, breaker.Order{Action: breaker.ProbeNow})
		refused(t, b)
		finish(t, b, running, nil)
		isClosed(t, b)
	})
}

func TestExpiredBypassForgetsItsFailures(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		b := newBreaker(t, join(), breaker.Config{FailureLimit: 2})
		apply(t, join(), breaker.Order{Action: breaker.Bypass, For: time.Minute})
		calls(t, b, "fffff")
		time.Sleep(time.Minute)
		calls(t, b, "ff")
		refused(t, b)
	})
}

func TestBadOrderChangesNothing(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		store, long := join(), strings.Repeat("x", 1025)
		for want, order := range map[string]breaker.Order{
			"Action is 0":       {},
			"For is -1s":        {Action: breaker.HoldOpen, For: -time.Second},
			"For has no effect": {Action: breaker.CloseNow, For: time.Second},
			"Author has 1025":   {Action: breaker.Bypass, Author: long},
			"Reason has 1025":   {Action: breaker.Bypass, Reason: long},
		} {
			_, err := store.Apply(t.Context(), name, order)
			contains(t, textOf(err), want)
		}
		_, err := store.Status(t.Context(), name)
		equal(t, "is ErrNotFound", errors.Is(err, breaker.ErrNotFound), true)
	})
}
