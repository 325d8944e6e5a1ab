package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"golang.org/x/sync/errgroup"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	startPatience = 30 * time.Second // for a lookup that fails in a way that may pass
	startLookups  = 16               // at once
)

// start looks up the queues and the breakers' states.
func (c *Consumer) start(ctx context.Context, client *sqs.Client) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(startLookups)
	if store := c.config.Store; store != nil {
		if err := store.Ping(ctx); errors.Is(err, breaker.ErrAccessDenied) {
			return fmt.Errorf("consumer: %w", err)
		}
		c.config.OnEvent(Event{Kind: EventStore, Degraded: store.Degraded()})
	}
	for _, shared := range c.circuits {
		lookups.Go(func() error {
			c.readState(ctx, shared)
			return nil
		})
	}
	for _, q := range c.queues {
		q.client = client
		lookups.Go(func() error { return q.lookUp(ctx) })
	}
	if err := lookups.Wait(); err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	for _, q := range c.queues {
		q.warnAboutSetUp()
	}
	return nil
}

// readState keeps a process that starts during an outage from polling for
// workers that are open. If the state cannot be read, the first admission tells.
func (c *Consumer) readState(ctx context.Context, shared *circuit) {
	state := breaker.Closed
	if !c.config.Store.Degraded() {
		if status, err := c.config.Store.Status(ctx, shared.Name()); err == nil {
			state = status.State
		}
	}
	for _, w := range shared.workers {
		w.startsOpen = state != breaker.Closed
	}
	c.config.OnEvent(Event{Kind: EventBreaker, Breaker: shared.Name(), State: state})
}

// lookUp finds the queue and its dead-letter queues.
func (q *queue) lookUp(ctx context.Context) error {
	err := q.patiently(ctx, func(ctx context.Context) (err error) {
		q.setUp, err = sqsx.Describe(ctx, q.client, q.ref)
		return err
	})
	if err != nil {
		return err
	}
	q.leaseTime = max(q.setUp.Visibility, shortestLease)
	q.requeues = q.newCopyBox(q.setUp.URL)

	var redrive *outbox
	if q.setUp.MaxReceiveCount > 0 {
		// SQS moves messages there without our help, so this must not stop the start.
		if redrive, err = q.findCopyBox(ctx, q.setUp.DeadLetter); err != nil {
			q.log.warn("cannot find the dead-letter queue, so only SQS will move messages to it", nil, "error", err)
		}
	}
	for _, w := range q.workers {
		w.deadLetters = redrive
		if w.DeadLetterQueue != "" {
			ref, _ := sqsx.ParseRef(w.DeadLetterQueue) // New has checked it
			if w.deadLetters, err = q.findCopyBox(ctx, ref); err != nil {
				return fmt.Errorf("DeadLetterQueue of worker %q: %w", w.Type, err)
			}
			if w.deadLetters.url == q.setUp.URL {
				return fmt.Errorf("DeadLetterQueue of worker %q is its own queue, %s", w.Type, q.ref.Name)
			}
		}
	}
	return nil
}

func (q *queue) findCopyBox(ctx context.Context, ref sqsx.Ref) (*outbox, error) {
	var url string
	err := q.patiently(ctx, func(ctx context.Context) (err error) {
		url, err = ref.URL(ctx, q.client)
		return err
	})
	if err != nil {
		return nil, err
	}
	return q.newCopyBox(url), nil
}

// patiently repeats lookup while it fails in a way that may pass, until ctx ends.
func (q *queue) patiently(ctx context.Context, lookup func(context.Context) error) error {
	for failures := 1; ; failures++ {
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		err := lookup(callCtx)
		cancel()
		if err == nil || !sqsx.IsTransient(err) {
			return err
		}
		q.log.warn("cannot reach SQS yet", nil, "error", err)
		select {
		case <-time.After(sqsBackoff(failures)):
		case <-ctx.Done():
			return err
		}
	}
}

// warnAboutSetUp names the queue settings that undermine a promise.
func (q *queue) warnAboutSetUp() {
	setUp := q.setUp
	switch {
	case setUp.MaxReceiveCount == 0:
		q.log.warn("the queue has no redrive policy, so a message that always fails returns until it expires; give it a dead-letter queue", nil)
	case setUp.MaxReceiveCount < 3:
		q.log.warn("maxReceiveCount is so low that a crash or a stop can dead-letter a message untried; raise it to 3 or more", nil,
			"maxReceiveCount", setUp.MaxReceiveCount)
	}
	if setUp.Visibility < shortestLease {
		q.log.warn("the visibility timeout is too short for a heartbeat, so messages are leased for 2s; raise it", nil,
			"visibility", setUp.Visibility)
	}
	if setUp.Retention > 0 && setUp.Retention < 24*time.Hour {
		q.log.warn("SQS deletes waiting messages when their retention ends, so a long outage would lose them; raise MessageRetentionPeriod", nil,
			"retention", setUp.Retention)
	}
	for _, w := range q.workers {
		if setUp.MaxReceiveCount > 0 && w.MaxAttempts > setUp.MaxReceiveCount {
			q.log.warn("MaxAttempts will never be reached; raise the queue's maxReceiveCount", w,
				"maxAttempts", w.MaxAttempts, "maxReceiveCount", setUp.MaxReceiveCount)
		}
		if w.MaxAttempts > 0 && w.deadLetters == nil {
			q.log.warn("MaxAttempts does nothing without a dead-letter queue; set DeadLetterQueue or a redrive policy", w)
		}
	}
}
