package consumer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/ratelimit"
	"github.com/sqsbreaker/sqsbreaker/internal/redisx"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

// A Consumer polls queues and runs their workers. Make one with [New].
type Consumer struct {
	config   Config
	redis    *redisx.Conn // nil unless the store has one
	queues   []*queue
	circuits map[string]*circuit
	limiters map[string]*ratelimit.Limiter

	started atomic.Bool
	// intake is set once the queues run, and ends when they begin to stop.
	intake atomic.Pointer[context.Context]
}

// A circuit is a breaker and the workers that share it.
type circuit struct {
	*breaker.Breaker
	classify func(error) breaker.Outcome
	workers  []*worker
}

// New checks config and returns a consumer that is ready to run. It does no I/O.
// Its error names every mistake.
func New(config Config) (*Consumer, error) {
	config.DrainTimeout = cmp.Or(config.DrainTimeout, defaultDrainTimeout)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.OnEvent == nil {
		config.OnEvent = func(Event) {}
	}
	if err := validate(config); err != nil {
		return nil, err
	}

	c := &Consumer{config: config, circuits: map[string]*circuit{}, limiters: map[string]*ratelimit.Limiter{}}
	if config.Store != nil {
		c.redis = redisx.Of(config.Store)
	}
	hungry := new(atomic.Int32)
	for _, queueConfig := range config.Queues {
		q := newQueue(config, queueConfig, hungry)
		for _, workerConfig := range queueConfig.Workers {
			w := q.addWorker(workerConfig, config.Middleware)
			if err := c.attachBreaker(w); err != nil {
				return nil, err
			}
			c.attachLimiter(w)
		}
		c.queues = append(c.queues, q)
	}
	if c.redis != nil {
		c.redis.OfferLogger(config.Logger) // last, so that a breaker's own logger comes first
	}
	return c, nil
}

// Run consumes until ctx ends, then stops: running handlers finish, what they
// completed is deleted, and what had not started is handed back. It returns nil
// if all of that worked.
//
// It fails at the start if a queue is missing or denied, or if Redis refuses its
// credentials or certificate. Later errors are logged and retried. A Consumer
// runs once.
func (c *Consumer) Run(ctx context.Context) error {
	if c.started.Swap(true) {
		return errors.New("consumer: Run was already called; make a new Consumer")
	}
	client, closeIdle := sqsx.Tune(c.config.SQS)
	defer closeIdle()
	if err := c.start(ctx, client); err != nil {
		if ctx.Err() != nil {
			return nil // stopped before anything was received
		}
		return err
	}
	c.intake.Store(&ctx)
	stopWatching := c.watchStore(ctx)

	var running sync.WaitGroup
	errs := make([]error, len(c.queues))
	for i, q := range c.queues {
		running.Go(func() { errs[i] = q.run(ctx) })
	}
	running.Wait()

	// Redis being away does not make a stop unclean: its records and leases expire.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushGrace)
	defer cancel()
	for _, circuit := range c.circuits {
		_ = circuit.Flush(last)
	}
	stopWatching(last)
	return errors.Join(errs...)
}

func (c *Consumer) attachBreaker(w *worker) error {
	if w.Breaker == nil {
		return nil
	}
	config := *w.Breaker
	config.Name = sharedName(config.Name, w.queue.ref, w.Type)
	shared := c.circuits[config.Name]
	if shared == nil {
		shared = &circuit{classify: config.Classify}
		config.Logger = cmp.Or(config.Logger, c.config.Logger)
		tellUser := config.OnChange
		config.OnChange = func(change breaker.Change) {
			c.breakerChanged(shared, change)
			if tellUser != nil {
				tellUser(change)
			}
		}
		var err error
		if shared.Breaker, err = breaker.New(c.config.Store, config); err != nil {
			return err
		}
		c.circuits[config.Name] = shared
	}
	shared.workers = append(shared.workers, w)
	w.circuit = shared
	w.line.wait = shared.Wait
	return nil
}

func (c *Consumer) breakerChanged(shared *circuit, change breaker.Change) {
	c.config.OnEvent(Event{Kind: EventBreaker, Breaker: change.Name, State: change.To})
	if change.To != breaker.Open {
		return
	}
	// The next refusal would do the same, but only after another poll.
	for _, w := range shared.workers {
		w.queue.post(func() { w.queue.refused(w) })
	}
}

func (c *Consumer) attachLimiter(w *worker) {
	limit := w.RateLimit
	if limit == nil {
		return
	}
	name := sharedName(limit.Name, w.queue.ref, w.Type)
	if c.limiters[name] == nil {
		c.limiters[name] = ratelimit.New(c.redis, name, limit.PerSecond, cmp.Or(limit.Burst, 1), c.config.Logger)
	}
	w.limiter = c.limiters[name]
}

// sharedName is the name under which the fleet shares a breaker or a rate limit.
func sharedName(given string, queue sqsx.Ref, workerType string) string {
	return cmp.Or(given, queue.Name+"/"+workerType)
}
