package consumer

import (
	"context"
	"crypto/rand"
	"os"
	"slices"
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/presence"
)

const (
	loadEvery = time.Second
	// A process writes its record this often while it changes, and while it does not.
	presenceEvery     = 2 * time.Second
	idlePresenceEvery = 30 * time.Second
	presenceLasts     = 75 * time.Second
)

// A load is where one worker's messages are.
type load struct{ running, waiting, held int }

func (w *worker) load() load {
	throttled := int(w.throttled.Load())
	l := load{running: w.stages[running] - throttled, waiting: throttled, held: w.held().count}
	for s, count := range w.stages {
		if stage(s).waits() {
			l.waiting += count
		}
	}
	l.waiting -= l.held
	return l
}

func (q *queue) clearLoad() {
	q.publishLoad(func(*worker) load { return load{} })
}

// publishLoad tells the hook and the fleet of the workers' loads.
func (q *queue) publishLoad(of func(*worker) load) {
	first := q.loadAt.IsZero()
	q.loadAt = q.now
	loads := make([]load, len(q.workers))
	for i, w := range q.workers {
		loads[i] = of(w)
		if l := loads[i]; first || l != w.reported {
			w.reported = l
			q.emit(Event{Kind: EventLoad, Worker: w.Type, Running: l.running, Waiting: l.waiting, Held: l.held})
		}
	}
	q.vitals.loads.Store(&loads)
}

// watchStore keeps this process's record in Redis, and reports when Redis goes
// and comes back, until the function that it returns is called.
func (c *Consumer) watchStore(intake context.Context) (stop func(context.Context)) {
	if c.redis == nil {
		return func(context.Context) {}
	}
	store := c.config.Store
	host, _ := os.Hostname() // the record is useful without it
	self := presence.Process{ID: rand.Text(), Host: host, PID: os.Getpid(), StartedAt: time.Now()}

	ctx, cancel := context.WithCancel(context.WithoutCancel(intake))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		var writtenAt time.Time
		ticker := time.NewTicker(presenceEvery)
		defer ticker.Stop()
		for self.Degraded = store.Degraded(); ctx.Err() == nil; {
			c.recheckRedis(ctx)
			next := self
			next.Degraded, next.Stopping, next.Workers = c.degraded(), intake.Err() != nil, c.workerRecords()
			if next.Degraded != self.Degraded {
				c.config.OnEvent(Event{Kind: EventStore, Degraded: next.Degraded})
			}
			changed := next.Degraded != self.Degraded || next.Stopping != self.Stopping || !slices.Equal(next.Workers, self.Workers)
			if self = next; changed || time.Since(writtenAt) >= idlePresenceEvery {
				writtenAt = time.Now()
				if err := presence.Report(ctx, c.redis, self, presenceLasts); err != nil && ctx.Err() == nil {
					c.config.Logger.Debug("cannot write this process's record to Redis", "error", err)
					_ = store.Ping(ctx) // an idle process would otherwise never see it go
				}
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	}()
	return func(last context.Context) {
		cancel()
		<-ended
		if !store.Degraded() {
			_ = presence.Remove(last, c.redis, self.ID) // it expires anyway
		}
	}
}

// recheckRedis tries what is degraded. An idle process would otherwise never see Redis return.
func (c *Consumer) recheckRedis(ctx context.Context) {
	if store := c.config.Store; store.Degraded() && store.Ping(ctx) != nil {
		return
	}
	for _, limiter := range c.limiters {
		limiter.Recheck(ctx)
	}
}

func (c *Consumer) workerRecords() []presence.Worker {
	var records []presence.Worker
	for _, q := range c.queues {
		loads := q.vitals.loads.Load()
		for i, w := range q.workers {
			record := presence.Worker{Queue: q.ref.Name, QueueURL: q.setUp.URL, Type: w.Type, Concurrency: w.Concurrency}
			if w.circuit != nil {
				record.Breaker = w.circuit.Name()
			}
			if loads != nil {
				l := (*loads)[i]
				record.Running, record.Waiting, record.Held = l.running, l.waiting, l.held
			}
			records = append(records, record)
		}
	}
	return records
}
