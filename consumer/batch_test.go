package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

// batchLog gives a Batch a handler that passes each message to each, and keys it
// by its first letter. It returns a function that lists the batches so far.
func batchLog(b *consumer.Batch, each consumer.Handler) func() []string {
	var mu sync.Mutex
	var batches []string
	b.Key = func(m *consumer.Message) string { return string(m.Body[:1]) }
	b.Handler = func(ctx context.Context, messages []*consumer.Message) error {
		var bodies []string
		results := consumer.BatchError{}
		for _, m := range messages {
			bodies = append(bodies, string(m.Body))
			results[m] = each(ctx, m)
		}
		mu.Lock()
		defer mu.Unlock()
		batches = append(batches, strings.Join(bodies, " "))
		return results
	}
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(batches)
	}
}

func (w *world) sendEach(bodies ...string) {
	for _, body := range bodies {
		w.send("", body)
	}
}

func TestABatchGoesAtItsSizeWhenCompleteOrAtItsTimeout(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		b := &consumer.Batch{Size: 3, Timeout: time.Minute, Complete: func(messages []*consumer.Message) bool {
			return strings.HasSuffix(string(messages[len(messages)-1].Body), "!")
		}}
		batches := batchLog(b, w.returns(nil))
		w.start(consumer.Worker{Batch: b, Concurrency: 1})
		w.sendEach("a1", "b1", "c1", "a2", "a3", "b2!")
		w.pass(59 * time.Second)
		sameList(w, "batches", batches(), "a1 a2 a3", "b1 b2!")
		w.pass(2 * time.Second)
		sameList(w, "batches", batches()[2:], "c1")
		equal(w, "receives of the message that waited", w.runsOf("c1")[0].ReceiveCount, 1)
		w.expectAllDoneOnce(6)
	})
}

func TestABatchMayBeLargerThanTheHoldBound(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		b := &consumer.Batch{Size: 1500, Timeout: time.Hour}
		batches := batchLog(b, w.returns(nil))
		w.sendMany("a", 3000)
		w.start(consumer.Worker{Batch: b, Concurrency: 1})
		w.pass(10 * time.Second)
		equal(w, "batches", len(batches()), 2)
		w.expectAllDoneOnce(3000)
	})
}

func TestKeysPastTheCapAreHandedBackAndNeverDeadLettered(t *testing.T) {
	for _, queue := range []fakesqs.QueueConfig{standardQueue, fifoQueue} {
		t.Run(queue.Name, func(t *testing.T) {
			inWorld(t, queue, func(w *world) {
				b := &consumer.Batch{Size: 2, Timeout: 10 * time.Second, MaxKeys: 2}
				batches := batchLog(b, w.returns(nil))
				for _, key := range "abcdefghijklmnop" {
					w.sendIn(string(key), "", string(key)+"1")
				}
				w.sendIn("z", "", "a2")
				w.start(consumer.Worker{Batch: b})
				w.pass(time.Second)
				sameList(w, "batches", batches(), "a1 a2")
				w.pass(10 * time.Second)
				between(w, "batches", len(batches()), 2, 3)
				w.pass(3 * time.Minute)
				w.expectAllDoneOnce(17)
			})
		})
	}
}

func TestEachMessageOfABatchHasItsOwnResult(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		results := map[string]error{"a-fail": errDown, "a-dead": consumer.Permanent(errDown), "a-drop": consumer.Discard(errDown)}
		b := &consumer.Batch{Size: 4}
		batchLog(b, func(_ context.Context, m *consumer.Message) error { return results[string(m.Body)] })
		w.sendEach("a-ok", "a-fail", "a-dead", "a-drop")
		w.start(consumer.Worker{Batch: b, Breaker: &breaker.Config{FailureLimit: 1}})
		w.pass(time.Second)
		equal(w, "messages kept", w.queue.Depth().Total(), 1)
		equal(w, "message kept", w.queue.Messages()[0].Body, "a-fail")
		sameList(w, "dead letters", w.deadBodies(), "a-dead")
		equal(w, "breaker", w.state("orders/"), breaker.Closed)
	})
}

func TestABatchThatFailsAsAWholeKeepsEveryMessage(t *testing.T) {
	for name, result := range map[string]func() error{
		"an error":            func() error { return errDown },
		"a panic":             func() error { panic("oops") },
		"a stray result":      func() error { return consumer.BatchError{{}: errDown} },
		"results and another": func() error { return fmt.Errorf("%w: %w", consumer.BatchError{}, errDown) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, standardQueue, func(w *world) {
				w.sendMany("", 3)
				w.start(consumer.Worker{Breaker: &breaker.Config{FailureLimit: 2}, Batch: &consumer.Batch{
					Size: 3, Handler: func(context.Context, []*consumer.Message) error { return result() },
				}})
				w.pass(time.Second)
				equal(w, "runs", len(w.eventsOf(consumer.EventHandled)), 3)
				equal(w, "messages kept", w.queue.Depth().Total(), 3)
				equal(w, "breaker, after one outcome", w.state("orders/"), breaker.Closed)
			})
		})
	}
}

func TestAProbeIsABatchOfOne(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		b := &consumer.Batch{Size: 3}
		batches := batchLog(b, w.dependency())
		w.down.Store(true)
		w.sendEach("a1", "a2", "a3", "a4", "a5", "a6", "a7")
		w.start(consumer.Worker{Batch: b, Concurrency: 1, RetryDelay: time.Hour, Breaker: &breaker.Config{FailureLimit: 1}})
		w.pass(5 * time.Second)
		w.down.Store(false)
		w.pass(10 * time.Second)
		sameList(w, "batches", batches(), "a1 a2 a3", "a4", "a5 a6 a7")
	})
}

func TestAStopHandsPendingBatchesToTheNextStart(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		b := &consumer.Batch{Size: 3, Timeout: time.Hour}
		batches := batchLog(b, w.returns(nil))
		w.sendEach("a1", "a2")
		for range 5 {
			p := w.start(consumer.Worker{Batch: b})
			w.pass(time.Minute)
			w.mustStop(p)
		}
		equal(w, "batches", len(batches()), 0)
		w.sendEach("a3")
		w.start(consumer.Worker{Batch: b})
		w.pass(time.Second)
		sameList(w, "batches", batches(), "a1 a2 a3")
	})
}

func TestMiddlewareWrapsEachMessageOfABatch(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		b := &consumer.Batch{Size: 3}
		batches := batchLog(b, w.dependency())
		w.sendEach("p1", "poison", "pass")
		rejectFailures := after(func(err error) error {
			if err != nil {
				return consumer.Permanent(err)
			}
			return nil
		})
		w.start(consumer.Worker{Batch: b, Middleware: append(skipping("pass"), rejectFailures...)})
		w.pass(time.Second)
		sameList(w, "batches", batches(), "p1 poison")
		sameList(w, "dead letters", w.deadBodies(), "poison")
		equal(w, "messages left", w.queue.Depth().Total(), 0)
	})
}

func TestABatchNeverReordersAGroup(t *testing.T) {
	inWorld(t, fifoQueue, func(w *world) {
		b := &consumer.Batch{}
		batches := batchLog(b, func(_ context.Context, m *consumer.Message) error {
			if string(m.Body) == "a2" && m.Attempt == 1 {
				return errDown
			}
			return nil
		})
		w.sendRun("a1", "a2", "a3", "b4", "a5")
		w.start(consumer.Worker{Batch: b})
		w.pass(time.Minute)
		sameList(w, "batches", batches(), "a1 a2 a3", "a2 a3", "b4", "a5")
		equal(w, "messages left", w.queue.Depth().Total(), 0)
	})
}

func TestAProcessThatMissedTheTripStillProbesWithOneMessage(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		b := &consumer.Batch{Size: 3}
		batches := batchLog(b, w.returns(nil))
		config := breaker.Config{Name: "bank", FailureLimit: 1, Logger: w.config().Logger}
		w.start(consumer.Worker{Batch: b, Breaker: &config})
		w.pass(time.Second)
		elsewhere, err := breaker.New(w.store, config)
		if err != nil {
			w.Fatal(err)
		}
		_ = elsewhere.Do(w.Context(), func(context.Context) error { return errDown })
		w.pass(time.Minute)
		w.sendEach("a1", "a2", "a3", "a4")
		w.pass(2 * time.Second)
		sameList(w, "batches", batches(), "a1", "a2 a3 a4")
	})
}

func TestResultsFollowTheirMessagesThroughSortingAndWrapping(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.sendEach("a", "b", "c")
		w.start(consumer.Worker{Batch: &consumer.Batch{Size: 3, Handler: func(_ context.Context, messages []*consumer.Message) error {
			slices.Reverse(messages)
			return consumer.Permanent(consumer.BatchError{messages[0]: errDown})
		}}})
		w.pass(time.Second)
		sameList(w, "dead letters", w.deadBodies(), "c")
		equal(w, "messages left", w.queue.Depth().Total(), 0)
	})
}

func TestABacklogOfManyKeysIsNotCopiedInEveryRound(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		b := &consumer.Batch{MaxKeys: 20}
		batchLog(b, w.returns(nil))
		b.Key = func(m *consumer.Message) string { return m.ID }
		w.sendMany("", 400)
		w.start(consumer.Worker{Batch: b})
		w.pass(time.Minute)
		w.expectAllDoneOnce(400)
		between(w, "copies", len(w.eventsOf(consumer.EventRequeued)), 380, 1200)
	})
}
