package consumer

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

// A checker collects the mistakes in a Config.
type checker struct {
	config   Config
	mistakes []error
	breakers map[string]breaker.Config
	limits   map[string]RateLimit
}

func validate(config Config) error {
	c := checker{config: config, breakers: map[string]breaker.Config{}, limits: map[string]RateLimit{}}
	c.require(config.SQS != nil, "SQS", "is required")
	c.require(len(config.Queues) > 0, "Queues", "needs at least one queue")
	notNegative(&c, "DrainTimeout", config.DrainTimeout)
	c.middleware("Middleware", config.Middleware)

	seen := map[sqsx.Ref]bool{}
	for i, q := range config.Queues {
		field := fmt.Sprintf("Queues[%d]", i)
		ref, err := sqsx.ParseRef(q.Name)
		c.add(field+".Name", err)
		c.require(err != nil || !seen[ref], field+".Name", "%q is listed twice; give one Queue all its workers", q.Name)
		seen[ref] = true
		c.queue(field, q, ref)
	}
	return errors.Join(c.mistakes...)
}

func (c *checker) queue(field string, q Queue, ref sqsx.Ref) {
	c.require(len(q.Workers) > 0, field+".Workers", "needs at least one worker")
	notNegative(c, field+".MaxHeld", q.MaxHeld)
	notNegative(c, field+".MaxHeldBytes", q.MaxHeldBytes)
	if q.PollWait != 0 {
		c.require(q.PollWait >= time.Second && q.PollWait <= sqsx.MaxPollWait, field+".PollWait", "is %v; SQS allows 1s to 20s", q.PollWait)
		c.require(q.PollWait < c.config.DrainTimeout, field+".PollWait",
			"must be shorter than DrainTimeout (%v), since a stop waits for polls", c.config.DrainTimeout)
	}
	if q.Payloads != nil {
		c.add(field+".Payloads", q.Payloads.validate())
	}
	seen := map[string]bool{}
	for i, w := range q.Workers {
		field := fmt.Sprintf("%s.Workers[%d]", field, i)
		c.require(!seen[w.Type], field+".Type", "%q already has a worker on this queue", w.Type)
		seen[w.Type] = true
		c.worker(field, w, ref)
	}
}

func (c *checker) worker(field string, w Worker, queue sqsx.Ref) {
	c.require(w.Handler != nil || w.Batch != nil, field+".Handler", "is required, unless Batch is set")
	c.require(w.Handler == nil || w.Batch == nil, field+".Batch", "cannot be set together with Handler")
	c.middleware(field+".Middleware", w.Middleware)
	notNegative(c, field+".Concurrency", w.Concurrency)
	notNegative(c, field+".Timeout", w.Timeout)
	notNegative(c, field+".MaxAttempts", w.MaxAttempts)
	c.withinVisibility(field+".RetryDelay", w.RetryDelay)
	c.withinVisibility(field+".MaxRetryDelay", w.MaxRetryDelay)
	c.require(w.MaxRetryDelay <= 0 || w.RetryDelay > 0 && w.RetryDelay <= w.MaxRetryDelay,
		field+".MaxRetryDelay", "needs a RetryDelay to start from, no longer than itself")

	if w.DeadLetterQueue != "" {
		ref, err := sqsx.ParseRef(w.DeadLetterQueue)
		c.add(field+".DeadLetterQueue", err)
		c.require(err != nil || ref != queue, field+".DeadLetterQueue", "is the worker's own queue")
		c.require(err != nil || ref.FIFO() == queue.FIFO(), field+".DeadLetterQueue", "must be FIFO if, and only if, the worker's queue is")
	}
	if b := w.Batch; b != nil {
		c.require(b.Handler != nil, field+".Batch.Handler", "is required")
		notNegative(c, field+".Batch.Size", b.Size)
		notNegative(c, field+".Batch.MaxKeys", b.MaxKeys)
		c.withinVisibility(field+".Batch.Timeout", b.Timeout)
	}
	if w.Breaker != nil {
		config := *w.Breaker
		config.Name = sharedName(config.Name, queue, w.Type)
		c.breaker(field+".Breaker", config)
	}
	if w.RateLimit != nil {
		limit := *w.RateLimit
		limit.Name = sharedName(limit.Name, queue, w.Type)
		c.rateLimit(field+".RateLimit", limit)
	}
}

func (c *checker) breaker(field string, config breaker.Config) {
	c.require(c.config.Store != nil, field, "needs Config.Store")
	_, err := breaker.New(breaker.NewMemoryStore(), config) // only to check it
	c.add(field, err)
	if first, seen := c.breakers[config.Name]; seen {
		c.sameFields(field, config.Name, reflect.ValueOf(first), reflect.ValueOf(config))
	} else {
		c.breakers[config.Name] = config
	}
}

func (c *checker) rateLimit(field string, limit RateLimit) {
	c.require(c.config.Store != nil, field, "needs Config.Store")
	c.require(limit.PerSecond > 0 && !math.IsInf(limit.PerSecond, 0), field+".PerSecond", "is %v; it must be a number above 0", limit.PerSecond)
	notNegative(c, field+".Burst", limit.Burst)
	if first, seen := c.limits[limit.Name]; seen {
		c.sameFields(field, limit.Name, reflect.ValueOf(first), reflect.ValueOf(limit))
	} else {
		c.limits[limit.Name] = limit
	}
}

// sameFields compares two configs of one type. They hold funcs, which == cannot compare.
func (c *checker) sameFields(field, name string, a, b reflect.Value) {
	for i := range a.NumField() {
		f := a.Type().Field(i)
		if !f.IsExported() {
			continue
		}
		var same bool
		if f.Type.Kind() == reflect.Func {
			same = a.Field(i).Pointer() == b.Field(i).Pointer()
		} else {
			same = a.Field(i).Equal(b.Field(i))
		}
		c.require(same, field+"."+f.Name, "differs from that of another worker that shares the name %q", name)
	}
}

func (c *checker) middleware(field string, chain []Middleware) {
	c.require(!slices.ContainsFunc(chain, func(m Middleware) bool { return m == nil }), field, "holds a nil")
}

func (c *checker) withinVisibility(field string, d time.Duration) {
	c.require(d >= 0 && d <= sqsx.MaxVisibility, field, "is %v; SQS allows 0 to 12h", d)
}

func notNegative[N int | time.Duration](c *checker, field string, n N) {
	c.require(n >= 0, field, "is %v; it cannot be negative", n)
}

func (c *checker) require(ok bool, field, format string, args ...any) {
	if !ok {
		c.mistakes = append(c.mistakes, fmt.Errorf("consumer: %s %s", field, fmt.Sprintf(format, args...)))
	}
}

func (c *checker) add(field string, err error) {
	if err != nil {
		c.mistakes = append(c.mistakes, fmt.Errorf("consumer: %s: %w", field, err))
	}
}
