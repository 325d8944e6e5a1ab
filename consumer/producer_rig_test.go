package consumer_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

// A producerRig is one queue in virtual time, with a publisher and any number of consumers.
type producerRig struct {
	t         *testing.T
	server    *fakesqs.Server
	queue     *fakesqs.Queue
	publisher *consumer.Publisher

	mu     sync.Mutex
	seen   []consumer.Message
	events []consumer.Event
}

func withProducerRig(t *testing.T, queue string, test func(*testing.T, *producerRig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &producerRig{t: t, server: fakesqs.New()}
		t.Cleanup(r.server.Close)
		r.queue = r.server.CreateQueue(fakesqs.QueueConfig{Name: queue, MaxReceiveCount: 3})
		r.publisher = r.newPublisher(consumer.PublisherConfig{})
		test(t, r)
	})
}

func (r *producerRig) newPublisher(cfg consumer.PublisherConfig) *consumer.Publisher {
	r.t.Helper()
	if cfg.SQS == nil {
		cfg.SQS = r.server.Client()
	}
	if cfg.Queue == "" {
		cfg.Queue = r.queue.Name()
	}
	p, err := consumer.NewPublisher(cfg)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { p.Close() })
	return p
}

// consume runs a consumer of the queue until the test ends, or stop is called.
func (r *producerRig) consume(store *breaker.Store, q consumer.Queue) (stop func()) {
	r.t.Helper()
	q.Name = r.queue.Name()
	c, err := consumer.New(consumer.Config{
		SQS: r.server.Client(), Store: store, Queues: []consumer.Queue{q}, Logger: slog.New(slog.DiscardHandler),
		OnEvent: func(e consumer.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		},
	})
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error)
	go func() { ended <- c.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.t.Errorf("Run: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

// deliver publishes messages, and gives the consumers a second for them.
func (r *producerRig) deliver(messages ...consumer.Outgoing) {
	r.t.Helper()
	if _, err := r.publisher.Publish(r.t.Context(), messages...); err != nil {
		r.t.Fatal(err)
	}
	time.Sleep(time.Second)
	synctest.Wait()
}

// note is a handler that remembers its messages.
func (r *producerRig) note(_ context.Context, m *consumer.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, *m)
	return nil
}

func (r *producerRig) noted() []consumer.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

// only returns the one message that was noted.
func (r *producerRig) only() consumer.Message {
	r.t.Helper()
	seen := r.noted()
	if len(seen) != 1 {
		r.t.Fatalf("the handler got %d messages, want 1", len(seen))
	}
	return seen[0]
}

func (r *producerRig) eventsOf(kind consumer.EventKind) []consumer.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e consumer.Event) bool { return e.Kind != kind })
}

// deadLetterReason checks that body, and nothing else, was dead-lettered intact, and says why.
func (r *producerRig) deadLetterReason(body string) string {
	r.t.Helper()
	dead, events := r.queue.DeadLetter().Messages(), r.eventsOf(consumer.EventDeadLettered)
	if len(dead) != 1 || dead[0].Body != body || len(events) != 1 || r.queue.Depth().Total() != 0 {
		r.t.Fatalf("%d dead letters, %d reported and %d still queued; want just the original", len(dead), len(events), r.queue.Depth().Total())
	}
	return events[0].Err.Error()
}

func (r *producerRig) wantNoTrip() {
	r.t.Helper()
	for _, e := range r.eventsOf(consumer.EventBreaker) {
		if e.State != breaker.Closed {
			r.t.Errorf("the breaker became %v", e.State)
		}
	}
}

// hairTriggerWorker has a breaker that opens at the first error that it is shown.
func hairTriggerWorker(handler consumer.Handler) []consumer.Worker {
	return []consumer.Worker{{Handler: handler, Breaker: &breaker.Config{
		FailureLimit: 1,
		Classify:     func(error) breaker.Outcome { return breaker.Failure },
	}}}
}
