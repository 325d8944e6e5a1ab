package breaker

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// Ticket is the admission of one call.
type Ticket struct {
	breaker    *Breaker
	outer      *Ticket // if set, this call is nested in that one and counts nothing
	generation int64
	admitted   time.Time
	probe      bool
	local      bool // granted by the local circuit, so Redis must not hear of it
	done       atomic.Bool
	carrier    atomic.Pointer[round] // takes an urgent outcome to Redis
}

// scope is the context key for a circuit's admission. Two stores with one prefix share it.
type scope struct {
	memory *circuit
	key    string
}

func (b *Breaker) ticket(v *view) *Ticket {
	t := &Ticket{breaker: b, generation: v.generation, probe: v.state == HalfOpen, local: v.local}
	if b.cfg.SlowCall > 0 {
		t.admitted = time.Now()
	}
	return t
}

// Probe reports whether this call is the one that decides if the breaker closes.
func (t *Ticket) Probe() bool { return t.probe }

// Context returns a context that carries the admission. Until the ticket is done, a Do or Admit
// on the same circuit with that context is let through and counts nothing.
func (t *Ticket) Context(parent context.Context) context.Context {
	if t.outer != nil {
		t = t.outer
	}
	return context.WithValue(parent, t.breaker.scope, t)
}

// Done reports the outcome of the call. [Unclassified] means [Success] if err is nil and [Failure]
// otherwise; [Ignored] on a probe passes the turn on. Done applies [Config.SlowCall] but not
// [Config.Classify].
//
// It never blocks, and only the first call counts. An Admit that follows it on the same Breaker is
// decided after this outcome.
func (t *Ticket) Done(o Outcome, err error) {
	if t.outer != nil || t.done.Swap(true) {
		return
	}
	b := t.breaker
	result := run{generation: t.generation, outcome: Failure, count: 1}
	defer t.report(&result) // even if Redact or err.Error panics

	if o != Success && o != Failure && o != Ignored {
		o = Success
		if err != nil {
			o = Failure
		}
	}
	result.outcome = o
	switch {
	case o == Failure:
		result.lastError = b.describe(err)
	case o == Success && b.cfg.SlowCall > 0:
		if took := time.Since(t.admitted); took > b.cfg.SlowCall {
			result.outcome = Failure
			result.lastError = fmt.Sprintf("slow call: took %v, over %v", took.Round(time.Millisecond), b.cfg.SlowCall)
		}
	}
}

func (t *Ticket) report(result *run) {
	if result.outcome == Ignored && !t.probe {
		return
	}
	b := t.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.link == nil:
		b.decideLocally([]run{*result}, 0)
	case t.local:
		b.link.reportLocally(*result)
	default:
		t.carrier.Store(b.link.report(*result, t.probe))
	}
}

// awaitRecord waits until an urgent outcome has gone out, which the store's timeout bounds.
func (t *Ticket) awaitRecord() {
	if r := t.carrier.Load(); r != nil {
		<-r.done
	}
}

const maxErrorBytes = 512

func (b *Breaker) describe(err error) string {
	if err == nil {
		return ""
	}
	var text string
	if b.cfg.Redact != nil {
		text = b.cfg.Redact(err)
	} else {
		text = err.Error()
	}
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], ""))
}

// run is a number of equal outcomes in a row.
type run struct {
	generation int64 // that admitted them
	outcome    Outcome
	count      int
	lastError  string
}

func (r run) continuedBy(next run) bool {
	return r.generation == next.generation && r.outcome == next.outcome && r.lastError == next.lastError
}
