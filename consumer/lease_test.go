package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

const changeVisibility = "ChangeMessageVisibilityBatch"

func TestAHandlerLongerThanTheVisibilityTimeoutRunsOnce(t *testing.T) {
	for name, visibility := range map[string]time.Duration{"2s": 2 * time.Second, "1s": time.Second, "0": -1} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, fakesqs.QueueConfig{Name: "orders", Visibility: visibility, MaxReceiveCount: 3}, func(w *world) {
				w.sendMany("", 50)
				for range 2 {
					w.start(consumer.Worker{Handler: w.takes(5 * time.Second)})
				}
				w.pass(time.Minute)
				w.expectAllDoneOnce(50)
				equal(w, "runs", len(w.allRuns()), 50)
			})
		})
	}
}

func TestALeaseSurvivesAFailedHeartbeat(t *testing.T) {
	for name, fault := range map[string]fakesqs.Fault{
		"throttled":    {Code: "RequestThrottled"},
		"hung":         {Hang: true},
		"failed entry": {FailEntries: []int{0}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, fakesqs.QueueConfig{Name: "orders", Visibility: 10 * time.Second}, func(w *world) {
				w.failingOnce(fault, changeVisibility)
				w.send("", "a")
				w.start(consumer.Worker{Handler: w.takes(time.Minute)})
				w.pass(2 * time.Minute)
				sameList(w, "runs", w.ranBodies(), "a")
				w.expectAllDoneOnce(1)
			})
		})
	}
}

func TestALostLeaseCancelsItsHandlerAndCountsNothing(t *testing.T) {
	for name, fault := range map[string]fakesqs.Fault{
		"SQS is away":  {Code: "InternalError"},
		"stale handle": {FailEntries: []int{0}, SenderFault: true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, standardQueue, func(w *world) {
				w.failing(fault, changeVisibility)
				w.send("", "a")
				w.start(consumer.Worker{Breaker: &breaker.Config{FailureLimit: 1}, Handler: w.record(func(ctx context.Context, _ *consumer.Message) error {
					<-ctx.Done()
					return consumer.Discard(context.Cause(ctx))
				}), Timeout: 10 * time.Second})
				w.pass(2500 * time.Millisecond)
				equal(w, "cause is ErrLeaseLost", errors.Is(w.allRuns()[0].err, consumer.ErrLeaseLost), true)
				equal(w, "outcome", w.eventsOf(consumer.EventHandled)[0].Outcome, consumer.OutcomeCanceled)
				equal(w, "breaker", w.state("orders/"), breaker.Closed)
				equal(w, "messages kept", w.queue.Depth().Total(), 1)
			})
		})
	}
}

func TestALeaseEndsWithTheTwelveHours(t *testing.T) {
	inWorld(t, fakesqs.QueueConfig{Name: "orders", Visibility: time.Hour}, func(w *world) {
		w.send("", "a")
		w.start(consumer.Worker{Concurrency: 1, Timeout: 24 * time.Hour, Handler: w.takes(13 * time.Hour)})
		w.pass(12*time.Hour - time.Minute)
		equal(w, "runs that ended", len(w.allRuns()), 0)
		w.pass(time.Minute)
		equal(w, "lost leases", len(w.eventsOf(consumer.EventLeaseLost)), 1)
		between(w, "heartbeats", w.sqs.Requests()[changeVisibility], 11, 14)
	})
}

func TestASlowHeartbeatDoesNotLandOverARetryDelay(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.failingOnce(fakesqs.Fault{Delay: 600 * time.Millisecond}, changeVisibility)
		w.send("", "a")
		w.start(consumer.Worker{RetryDelay: time.Minute, Handler: w.record(func(ctx context.Context, _ *consumer.Message) error {
			return errors.Join(work(ctx, 1100*time.Millisecond), errDown)
		})})
		w.pass(50 * time.Second)
		equal(w, "runs", len(w.allRuns()), 1)
	})
}

func TestAHeldMessageThatRunsIsBackOnTheQueuesTimeout(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.order("orders/a", breaker.HoldOpen)
		w.order("orders/b", breaker.HoldOpen)
		w.send("a", "fails")
		w.send("b", "slow")
		w.start(
			consumer.Worker{Type: "a", Breaker: quickBreaker(), Handler: w.returns(errDown)},
			consumer.Worker{Type: "b", Breaker: quickBreaker(), Handler: w.takes(20 * time.Second)},
			consumer.Worker{Handler: w.returns(nil)},
		)
		w.pass(time.Hour)
		w.order("orders/a", breaker.CloseNow)
		w.order("orders/b", breaker.CloseNow)
		w.pass(3 * time.Second)
		equal(w, "runs of the message that fails", len(w.runsOf("fails")), 2)
		for _, m := range w.queue.Messages() {
			between(w, m.Body+" is hidden for", time.Until(m.VisibleAt), 0, 2*time.Second)
		}
	})
}
