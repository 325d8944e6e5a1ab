package consumer_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer"
)

// after is middleware that replaces the handler's error.
func after(change func(error) error) []consumer.Middleware {
	return []consumer.Middleware{func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, m *consumer.Message) error { return change(next(ctx, m)) }
	}}
}

// skipping is middleware that answers for one body by itself.
func skipping(body string) []consumer.Middleware {
	return []consumer.Middleware{func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, m *consumer.Message) error {
			if string(m.Body) == body {
				return nil
			}
			return next(ctx, m)
		}
	}}
}

func TestTheConsumersMiddlewareWrapsTheWorkers(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		appending := func(letter byte) consumer.Middleware {
			return func(next consumer.Handler) consumer.Handler {
				return func(ctx context.Context, m *consumer.Message) error {
					m.Body = append(m.Body, letter)
					return next(ctx, m)
				}
			}
		}
		w.send("", ">")
		config := w.config(consumer.Worker{Handler: w.returns(nil), Middleware: []consumer.Middleware{appending('c'), appending('d')}})
		config.Middleware = []consumer.Middleware{appending('a'), appending('b')}
		w.startWith(config)
		w.pass(time.Second)
		sameList(w, "runs", w.ranBodies(), ">abcd")
	})
}

func TestMiddlewareDecidesWhatBecomesOfAMessage(t *testing.T) {
	for name, c := range map[string]struct {
		handler          error
		change           func(error) error
		runs, kept, dead int
	}{
		"delete":                  {errDown, consumer.Discard, 1, 0, 0},
		"dead-letter":             {errDown, consumer.Permanent, 1, 0, 1},
		"delay":                   {errDown, func(err error) error { return consumer.RetryAfter(time.Hour, err) }, 1, 1, 0},
		"keep a success":          {nil, func(error) error { return errDown }, 2, 1, 0},
		"a swallowed error stays": {errDown, func(error) error { return nil }, 2, 1, 0},
		"its own panic":           {nil, func(error) error { panic("oops") }, 2, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, standardQueue, func(w *world) {
				w.send("", "a")
				w.start(consumer.Worker{Handler: w.returns(c.handler), Middleware: after(c.change)})
				w.pass(3 * time.Second)
				equal(w, "runs", len(w.allRuns()), c.runs)
				equal(w, "messages kept", w.queue.Depth().Total(), c.kept)
				equal(w, "dead letters", len(w.deadBodies()), c.dead)
			})
		})
	}
}

func TestMiddlewareSeesPanicsAndTimeouts(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		seen := make(chan error, 2)
		w.send("", "panics")
		w.send("", "hangs")
		w.start(consumer.Worker{
			Timeout: time.Second,
			Handler: func(ctx context.Context, m *consumer.Message) error {
				if string(m.Body) == "panics" {
					panic("oops")
				}
				return work(ctx, time.Hour)
			},
			Middleware: after(func(err error) error {
				seen <- err
				return consumer.Discard(err)
			}),
		})
		if crash, ok := errors.AsType[*consumer.PanicError](<-seen); !ok || crash.Value != "oops" {
			w.Errorf("got %v, want the panic", crash)
		}
		equal(w, "saw ErrTimeout", errors.Is(<-seen, consumer.ErrTimeout), true)
	})
}

func TestMiddlewareNeverSeesARefusal(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		var calls atomic.Int32
		w.order("orders/charge", breaker.HoldOpen)
		w.send("charge", "a")
		config := w.config(w.charge(), w.email())
		config.Middleware = after(func(err error) error {
			calls.Add(1)
			return consumer.Discard(err)
		})
		w.startWith(config)
		w.pass(time.Minute)
		equal(w, "calls", calls.Load(), 0)
		equal(w, "messages kept", w.queue.Depth().Total(), 1)
	})
}

func TestAProbeThatMiddlewareSkipsClosesNothing(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.start(consumer.Worker{
			Handler: w.returns(errDown), Middleware: skipping("seen before"), RetryDelay: time.Hour,
			Breaker: &breaker.Config{FailureLimit: 1, ResetTimeout: time.Second},
		})
		w.send("", "trips")
		w.pass(2 * time.Second)
		w.send("", "seen before")
		w.pass(time.Second)
		equal(w, "messages kept", w.queue.Depth().Total(), 1)
		equal(w, "breaker is closed", w.state("orders/") == breaker.Closed, false)
	})
}
