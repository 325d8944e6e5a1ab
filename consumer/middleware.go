package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

var errContextDropped = errors.New("middleware must call the next handler with a context derived from its own")

// A passage is one message's way through the middleware. It remembers what the
// handler said, which the middleware may not pass on.
type passage struct {
	handler Handler
	said    atomic.Pointer[error] // nil until the handler is called
}

type passageKey struct{}

// buildChain wraps callHandler, the first middleware outermost.
func (w *worker) buildChain(middleware []Middleware) Handler {
	if len(middleware) == 0 {
		return nil
	}
	chain := Handler(w.callHandler)
	for _, wrap := range slices.Backward(middleware) {
		chain = wrap(chain)
	}
	return chain
}

func (w *worker) callHandler(ctx context.Context, m *Message) error {
	p, ok := ctx.Value(passageKey{}).(*passage)
	if !ok {
		w.queue.log.error(errContextDropped.Error(), w)
		return errContextDropped
	}
	p.said.Store(&errUnfinished)
	err := guard(ctx, func() error { return p.handler(ctx, m) })
	p.said.Store(&err)
	return err
}

// runChain takes an attempt through the middleware to handler.
func (w *worker) runChain(ctx context.Context, a *attempt, handler Handler) {
	p := &passage{handler: handler}
	a.err = guard(ctx, func() error { return w.chain(context.WithValue(ctx, passageKey{}, p), a.message) })
	said := p.said.Load()
	a.reached = said != nil
	if a.err == nil && said != nil && *said != nil {
		a.err = *said
		w.queue.log.warn("middleware returned nil although the handler failed, so the failure stands; return Discard to delete the message", w)
	}
}

// runBatch hands the attempts to the batch handler. Each first goes through the
// middleware by itself, where its call of the next handler waits for the others.
func (w *worker) runBatch(ctx context.Context, attempts []attempt) {
	seats := make([]*Message, len(attempts)) // nil for one that stays out of the batch
	if w.chain == nil {
		for i, a := range attempts {
			if !a.unloaded {
				seats[i] = a.message
			}
		}
		for i, err := range w.callBatch(ctx, seats) {
			if seats[i] != nil {
				attempts[i].err = err
			}
		}
		return
	}

	type arrival struct {
		seat    int
		message *Message
	}
	arrivals := make(chan arrival, len(attempts))
	results := slices.Repeat([]error{errUnfinished}, len(attempts))
	handled := make(chan struct{})
	var chains sync.WaitGroup
	defer chains.Wait()
	defer close(handled)

	for i := range attempts {
		chains.Go(func() {
			var once sync.Once
			arrive := func(m *Message) { once.Do(func() { arrivals <- arrival{i, m} }) }
			defer arrive(nil)
			if attempts[i].unloaded {
				return
			}
			w.runChain(ctx, &attempts[i], func(_ context.Context, m *Message) error {
				arrive(m)
				<-handled
				return results[i]
			})
		})
	}
	for range attempts {
		select {
		case a := <-arrivals:
			seats[a.seat] = a.message
		case <-ctx.Done(): // middleware that waits for another message's would wait for ever
			results = slices.Repeat([]error{context.Cause(ctx)}, len(attempts))
			return
		}
	}
	results = w.callBatch(ctx, seats)
}

// callBatch calls the batch handler with the seats that are taken, and returns
// each seat's result.
func (w *worker) callBatch(ctx context.Context, seats []*Message) []error {
	results := slices.Repeat([]error{errUnfinished}, len(seats))
	messages := slices.DeleteFunc(slices.Clone(seats), func(m *Message) bool { return m == nil })
	if len(messages) == 0 {
		return results
	}
	// The handler gets a slice of its own, which it may sort or filter.
	each := split(catch(func() error { return w.Batch.Handler(ctx, slices.Clone(messages)) }), messages)
	for i, m := range seats {
		if m != nil {
			results[i] = markTimeout(ctx, catch(func() error { return each[m] }))
		}
	}
	return results
}
