package breaker

import (
	"context"
	"slices"
	"time"
)

const (
	askEvery   = 250 * time.Millisecond  // how long an answer serves Wait, and a refusal serves Admit
	renewEvery = 2 * time.Second         // a third of the lease in breaker.lua
	spacing    = 1100 * time.Microsecond // between calls under load, and the wait of a success for company
	crowdedFor = 20 * time.Millisecond   // how long two admissions at once count as load
)

// link shares script calls among a Breaker's callers, as a database shares commits. One call is
// in flight at a time, and whoever arrives meanwhile joins the next. So every admission is decided
// by a call that began after it was asked for, and after all earlier outcomes.
//
// The Breaker's mutex guards it.
type link struct {
	b      *Breaker
	remote *remote
	key    string

	next, flying *round
	running      bool          // the goroutine exists
	nudge        chan struct{} // tells it that next should leave sooner
	calls        int64
	left         time.Time // when the last call began
	crowded      time.Time // when two admissions last overlapped

	fleet   view  // the last answer from Redis
	held    int64 // the generation of the probe that runs here, or zero
	renewal *time.Timer
}

// round is one shared call.
type round struct {
	outcomes  []run
	waiting   int  // admissions; after the call, those that have not collected their answer
	awaited   bool // somebody waits for it
	urgent    bool // it carries an outcome that may change the state
	endsProbe bool
	renews    bool

	done    chan struct{}
	view    view
	granted int
}

func newLink(b *Breaker, r *remote) *link {
	return &link{b: b, remote: r, key: r.key(b.cfg.Name), nudge: make(chan struct{}, 1)}
}

func (l *link) admit(ctx context.Context) (*Ticket, error) {
	b := l.b
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if b.view.refuses(now) && l.current(now) {
		return nil, b.refusal(&b.view)
	}
	r := l.join(true)
	if r.waiting > 0 || l.flying != nil && l.flying.waiting > 0 {
		l.crowded = now
	}
	r.waiting++

	b.mu.Unlock()
	err := await(ctx, r.done)
	b.mu.Lock()

	r.waiting--
	switch {
	case err != nil:
		l.returnUnwantedProbe(r)
		return nil, err
	case r.granted == 0:
		return nil, b.refusal(&r.view)
	}
	r.granted--
	return b.ticket(&r.view), nil
}

func (l *link) look(ctx context.Context) (view, error) {
	l.b.mu.Lock()
	if l.current(time.Now()) {
		defer l.b.mu.Unlock()
		return l.b.view, nil
	}
	r := l.join(true)
	l.b.mu.Unlock()
	if err := await(ctx, r.done); err != nil {
		return view{}, err
	}
	return r.view, nil
}

// current reports whether the Breaker's view can stand in for a call.
func (l *link) current(now time.Time) bool {
	if l.next != nil && l.next.urgent || l.flying != nil && l.flying.urgent {
		return false
	}
	select {
	case <-l.b.view.outdated:
		return false
	default:
		return now.Before(l.b.view.expires)
	}
}

// report queues an outcome for Redis. If it is urgent, it returns the round that carries it.
func (l *link) report(result run, probe bool) *round {
	urgent := probe || result.outcome == Failure
	r := l.join(urgent)
	if last := len(r.outcomes) - 1; last >= 0 && r.outcomes[last].continuedBy(result) {
		r.outcomes[last].count += result.count
	} else {
		r.outcomes = append(r.outcomes, result)
	}
	r.endsProbe = r.endsProbe || probe
	if probe && l.held == result.generation {
		l.hold(0)
	}
	if !urgent {
		return nil
	}
	r.urgent = true
	return r
}

// reportLocally records the outcome of a call that was admitted while Redis was away.
func (l *link) reportLocally(result run) {
	b := l.b
	if !b.view.local {
		b.local.sync(&b.policy, b.id, []run{result}, 0)
		return
	}
	expires := b.view.expires // so that outcomes do not put off the next look at Redis
	b.decideLocally([]run{result}, 0)
	b.view.expires = expires
}

// flush returns a channel that is closed when all that is queued has gone out, or nil if it has.
func (l *link) flush() <-chan struct{} {
	l.b.mu.Lock()
	defer l.b.mu.Unlock()
	switch {
	case l.next != nil:
		return l.join(true).done
	case l.flying != nil:
		return l.flying.done
	}
	return nil
}

// join returns the next round, and sees to it that it leaves.
func (l *link) join(awaited bool) *round {
	if l.next == nil {
		l.next = &round{done: make(chan struct{})}
	}
	if awaited && !l.next.awaited {
		l.next.awaited = true
		select {
		case l.nudge <- struct{}{}:
		default:
		}
	}
	if !l.running {
		l.running = true
		go l.run()
	}
	return l.next
}

func (l *link) run() {
	l.b.mu.Lock()
	defer l.b.mu.Unlock()
	for l.next != nil {
		l.gather()
		r := l.next
		l.next = nil
		if l.answeredAlready(r) {
			r.view = l.b.view
		} else {
			l.send(r)
			l.returnUnwantedProbe(r)
		}
		if r.endsProbe {
			l.b.local.wake()
		}
		close(r.done)
	}
	l.running = false
}

// gather lets more callers join the next round, when that delays no lone caller.
func (l *link) gather() {
	began := time.Now()
	for {
		leaves := began
		switch {
		case !l.next.awaited:
			leaves = began.Add(spacing)
		case time.Since(l.crowded) < crowdedFor:
			leaves = l.left.Add(spacing)
		}
		wait := time.Until(leaves)
		if wait <= 0 {
			return
		}
		l.b.mu.Unlock()
		select {
		case <-time.After(wait):
		case <-l.nudge:
		}
		l.b.mu.Lock()
	}
}

// answeredAlready reports whether the call that has just landed makes r needless.
func (l *link) answeredAlready(r *round) bool {
	now := time.Now()
	return len(r.outcomes) == 0 && !r.renews && l.current(now) && (r.waiting == 0 || l.b.view.refuses(now))
}

// send makes the call, without the lock, and leaves the answer in r.
func (l *link) send(r *round) {
	b := l.b
	l.calls++
	req := request{
		sender: b.id, call: l.calls, policy: &b.policy, known: l.fleet.record,
		outcomes: r.outcomes, wanted: r.waiting, held: l.held,
	}
	outdated := b.local.watch()

	l.flying, l.left = r, time.Now()
	b.mu.Unlock()
	v, granted, err := l.remote.sync(l.key, &req)
	b.mu.Lock()
	l.flying = nil

	switch {
	case err == nil:
		r.granted = l.accept(&v, r, granted)
		b.view = l.fleet
		b.view.outdated = outdated
		b.news.observe(&b.view)
	case b.cfg.FailClosed:
		b.view = view{unreachable: true, indefinite: true, outdated: outdated}
	default:
		r.granted = b.decideLocally(r.outcomes, r.waiting)
	}

	b.view.expires = time.Now().Add(askEvery)
	if b.view.effective() != Closed && b.view.readyAt.After(b.view.taken) {
		b.view.expires = earlier(b.view.expires, b.view.readyAt) // somebody else may win the probe
	}
	r.view = b.view
}

// accept makes v the fleet's state, and returns how many of its grants stand.
func (l *link) accept(v *view, r *round, granted int) int {
	if l.outlives(v) {
		return 0
	}
	l.fleet = *v
	switch {
	case granted > 0 && v.state == HalfOpen:
		l.hold(v.generation)
	case l.held != v.generation:
		l.hold(0)
	}
	succeeded := v.state == Closed && slices.ContainsFunc(r.outcomes, func(r run) bool { return r.outcome == Success })
	l.b.local.bequeath(v, l.held != 0, succeeded)
	return granted
}

// outlives reports whether the known state is an open one that still binds this process, although
// Redis has lost it: v is a new key on which nothing has happened, or a replica's older copy.
func (l *link) outlives(v *view) bool {
	known := &l.fleet
	lost := v.generation == v.born || v.generation < known.generation
	if !lost || known.effective() != Open || v.effective() != Closed {
		return false
	}
	if known.indefinite {
		return time.Since(known.taken) < l.b.policy.resetTimeout
	}
	return known.refuses(time.Now())
}

// hold keeps the lease of that generation's probe alive, or of none if it is zero.
func (l *link) hold(generation int64) {
	l.held = generation
	if l.renewal != nil {
		l.renewal.Stop()
		l.renewal = nil
	}
	if generation == 0 {
		return
	}
	l.renewal = time.AfterFunc(renewEvery, func() {
		l.b.mu.Lock()
		defer l.b.mu.Unlock()
		if l.held == generation {
			l.join(true).renews = true
			l.renewal.Reset(renewEvery)
		}
	})
}

// returnUnwantedProbe passes the turn on if everyone who asked for it has left.
func (l *link) returnUnwantedProbe(r *round) {
	if r.waiting > 0 || r.granted == 0 || r.view.state != HalfOpen {
		return
	}
	r.granted = 0
	unused := run{generation: r.view.generation, outcome: Ignored, count: 1}
	if r.view.local {
		l.reportLocally(unused)
	} else {
		l.report(unused, true)
	}
}
