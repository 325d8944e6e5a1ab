package breaker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

func TestEachChangeIsAnnouncedOnceAndInOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		var changes, log journal
		b := newBreaker(t, store, breaker.Config{FailureLimit: 1, OnChange: changes.onChange, Logger: log.logger()})
		due(t, b)
		due(t, b)
		calls(t, b, "ss")
		equal(t, "changes", changes.String(), "closed>open* open>half-open* half-open>open* open>half-open* half-open>closed* ")
		equal(t, "log lines", log.count("breaker=payments"), 5)
	})
}

func TestBystanderHearsWhatItMissedButANewcomerDoesNot(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		var missed, fresh journal
		bystander := newBreaker(t, join(), breaker.Config{OnChange: missed.onChange})
		calls(t, bystander, "s")
		b := newBreaker(t, join(), hairTrigger)
		due(t, b)
		calls(t, b, "s")
		due(t, b)

		newcomer := newBreaker(t, join(), breaker.Config{OnChange: fresh.onChange})
		calls(t, newcomer, "s")
		calls(t, bystander, "s")
		equal(t, "newcomer", fresh.String(), "closed>open open>half-open* half-open>closed* ")
		equal(t, "bystander", missed.String(), strings.Repeat("closed>open open>half-open half-open>closed ", 2))
	})
}

func TestOnChangeMayCallBackBlockOrPanic(t *testing.T) {
	everywhere(t, func(t *testing.T, store *breaker.Store) {
		var log journal
		var b *breaker.Breaker
		release := make(chan struct{})
		b = newBreaker(t, store, breaker.Config{FailureLimit: 1, Logger: log.logger(), OnChange: func(breaker.Change) {
			<-release
			isClosed(t, b)
			panic("boom")
		}})
		admit(t, b).Done(breaker.Failure, nil)
		wait(t, b)
		probe(t, b).Done(breaker.Success, nil)
		isClosed(t, b)
		close(release)
		flush(t, b)
		equal(t, "panics", log.count("OnChange panicked"), 3)
	})
}

func TestHistoryKeepsTheLastTwentyChanges(t *testing.T) {
	onBothStores(t, func(t *testing.T, join fleet) {
		b := newBreaker(t, join(), hairTrigger)
		for range 15 {
			due(t, b)
		}
		s := status(t, join())
		equal(t, "changes", len(s.Changes), 20)
		equal(t, "age of the oldest", s.Now.Sub(s.Changes[0].At), 10*time.Second)
	})
}
