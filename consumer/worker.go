package consumer

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/ratelimit"
)

// A worker is a Worker at run time.
type worker struct {
	// These are fixed before the queue runs, and tasks may read them.
	Worker
	queue       *queue
	chain       Handler // the middleware around callHandler; nil without middleware
	circuit     *circuit
	limiter     *ratelimit.Limiter
	deadLetters *outbox
	startsOpen  bool
	throttled   atomic.Int64 // messages that have a slot, and wait for the rate limit

	line     *line   // for its own breaker and its slots
	detours  []*line // for breakers that its handler called
	batcher  batcher
	slots    int           // in use
	slotTime time.Duration // the moving average of how long a run takes
	stages   [stageCount]int
	reported load
}

func (q *queue) addWorker(config Worker, shared []Middleware) *worker {
	config.Concurrency = cmp.Or(config.Concurrency, defaultConcurrency)
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	if config.Batch != nil {
		batch := *config.Batch
		batch.Size = cmp.Or(batch.Size, defaultBatchSize)
		batch.Timeout = cmp.Or(batch.Timeout, defaultBatchTimeout)
		batch.MaxKeys = cmp.Or(batch.MaxKeys, defaultBatchKeys)
		config.Batch = &batch
	}
	w := &worker{Worker: config, queue: q}
	w.chain = w.buildChain(slices.Concat(shared, config.Middleware))
	w.line = &line{worker: w}
	w.batcher.byKey = map[string]*batch{}
	q.workers = append(q.workers, w)
	q.byType[w.Type] = w
	return w
}

func (w *worker) freeSlots() int { return w.Concurrency - w.slots }

// lines yields the worker's own line, then its detours.
func (w *worker) lines(yield func(*line) bool) {
	if yield(w.line) {
		slices.Values(w.detours)(yield)
	}
}

// held is what waits for a breaker.
func (w *worker) held() (held amount) {
	for l := range w.lines {
		if l.state != flowing {
			held = held.plus(amount{len(l.waiting), l.bytes})
		}
	}
	return held
}
