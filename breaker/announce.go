package breaker

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
)

// maxUnannounced bounds the changes that wait for a stuck OnChange. The oldest give way.
const maxUnannounced = 1024

// announcer turns the views that a Breaker sees into an unbroken series of changes, and delivers
// them to the log and to OnChange without holding up any call.
type announcer struct {
	name, self string
	logger     *slog.Logger
	onChange   func(Change)

	// The Breaker's mutex guards these.
	state                State // as last announced
	seenFleet, seenLocal int64 // generations

	mu      sync.Mutex
	queue   []notice
	drained chan struct{} // nil unless the goroutine runs
}

type notice struct {
	Change
	lastError string
}

func (a *announcer) observe(v *view) {
	cursor, after := &a.seenFleet, a.seenFleet
	if v.local {
		cursor, after = &a.seenLocal, max(a.seenLocal, a.seenFleet)
	}
	*cursor = v.generation
	// What happened before the first look is history, not news.
	if after != 0 && after != v.generation {
		for _, t := range v.changes {
			if t.generation > after {
				a.announce(v, t.To, t)
			}
		}
	}

	if state := v.effective(); state != a.state {
		t := transition{Change: Change{At: v.storeTime, Reason: "the shared state was lost, or is out of reach"}}
		if !v.local {
			t.Reason = "the fleet's state applies"
		}
		if n := len(v.changes); n > 0 && after == 0 && v.changes[n-1].To == state {
			t = v.changes[n-1]
		}
		a.announce(v, state, t)
	}
}

func (a *announcer) announce(v *view, to State, t transition) {
	if to == a.state {
		return
	}
	if to == HalfOpen && a.state == Closed {
		opened := v.lastChangeTo(Open)
		opened.At = cmp.Or(opened.At, t.At)
		a.announce(v, Open, opened)
	}
	n := notice{Change: Change{Name: a.name, From: a.state, To: to, At: t.At, Reason: t.Reason, Here: t.by == a.self}}
	if to == Open && t.by != "" {
		n.lastError = v.lastError
	}
	a.state = to

	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = append(a.queue[max(len(a.queue)+1-maxUnannounced, 0):], n)
	if a.drained == nil {
		a.drained = make(chan struct{})
		go a.drain()
	}
}

func (a *announcer) drain() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.queue) > 0 {
		n := a.queue[0]
		a.queue = a.queue[1:]
		a.mu.Unlock()
		a.deliver(n)
		a.mu.Lock()
	}
	close(a.drained)
	a.drained = nil
}

func (a *announcer) deliver(n notice) {
	level := slog.LevelInfo
	if n.To == Open {
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{slog.String("breaker", a.name), slog.String("from", n.From.String()), slog.String("reason", n.Reason)}
	if n.lastError != "" {
		attrs = append(attrs, slog.String("error", n.lastError))
	}
	a.logger.LogAttrs(context.Background(), level, "breaker is "+n.To.String(), attrs...)

	if a.onChange == nil {
		return
	}
	defer func() {
		if p := recover(); p != nil {
			a.logger.Error("OnChange panicked", "breaker", a.name, "panic", p)
		}
	}()
	a.onChange(n.Change)
}

// flush returns a channel that is closed when every change has been delivered, or nil if it has.
func (a *announcer) flush() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.drained
}
