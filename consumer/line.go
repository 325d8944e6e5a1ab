package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

const (
	// shortestShut keeps a breaker that refuses again at once from spinning the queue.
	shortestShut = 10 * time.Millisecond
	// probeSearch is how long a probe waits for an untried message to turn up.
	probeSearch = 250 * time.Millisecond
	// staleDue is how long a line without a candidate trusts that a probe is still due.
	staleDue = time.Second
)

// A line is the messages of one worker that wait on one breaker.
//
//	flowing → shut → due → trying → flowing, or shut again
type line struct {
	worker  *worker
	name    string // of a detour's breaker
	wait    func(context.Context) (breaker.State, error)
	waiting []*delivery
	bytes   int

	state       lineState
	shutAt      time.Time // when it stopped flowing
	dueAt       time.Time
	searchUntil time.Time
	stopWaiting context.CancelFunc
	trial       *job
	lastTried   string // a message's ID
}

type lineState uint8

const (
	flowing lineState = iota // messages run as slots come free
	shut                     // messages are held until the breaker may be tried
	due                      // one message may try it
	trying                   // one message is trying it
)

// enqueue puts d at the back of its worker's line.
func (q *queue) enqueue(d *delivery) {
	if d.worker == nil {
		q.giveUp(d, "a message cannot be handled, and is left to SQS", d.defect)
		return
	}
	q.join(d.worker.line, d, len(d.worker.line.waiting))
}

// putBack returns messages that were refused or never started to the front of l.
func (q *queue) putBack(l *line, deliveries []*delivery) {
	for _, d := range slices.Backward(deliveries) {
		switch {
		case d.lease.lost:
			q.forget(d)
		case d.group != nil && d.group.members[0] != d:
			q.moveTo(d, behind)
		default:
			q.join(l, d, 0)
		}
	}
}

func (q *queue) join(l *line, d *delivery, at int) {
	q.moveTo(d, queued)
	l.waiting = slices.Insert(l.waiting, at, d)
	l.bytes += d.size
	d.line = l
	if l.state == shut {
		q.rescue(d)
	}
}

func (l *line) remove(d *delivery) {
	if l.waiting[0] == d { // the usual case, and cheap
		l.waiting[0] = nil
		l.waiting = l.waiting[1:]
	} else {
		i := slices.Index(l.waiting, d)
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	l.bytes -= d.size
	d.line = nil
}

// refused notes that w's own breaker is letting no more through.
func (q *queue) refused(w *worker) {
	if w.line.state == flowing {
		q.shut(w.line)
	}
}

// shut holds l's messages until its breaker may be tried.
func (q *queue) shut(l *line) {
	if l.state == flowing {
		l.shutAt = q.now
	}
	l.state, l.trial = shut, nil
	for _, d := range slices.Clone(l.waiting) {
		q.rescue(d)
	}
	if w := l.worker; l == w.line {
		q.putBack(l, w.batcher.members()) // a probe is a batch of one
	}

	ctx, cancel := context.WithCancel(q.intake)
	l.stopWaiting = cancel
	q.tasks.Go(func() {
		defer cancel()
		select {
		case <-time.After(shortestShut):
		case <-ctx.Done():
			return
		}
		if state, err := l.wait(ctx); err == nil {
			q.post(func() { q.mayTry(l, state) })
		}
	})
}

func (q *queue) mayTry(l *line, state breaker.State) {
	if state == breaker.Closed {
		q.reopen(l)
		return
	}
	l.state, l.dueAt, l.searchUntil = due, q.now, time.Time{}
}

func (q *queue) reopen(l *line) {
	l.state, l.trial = flowing, nil
	if own := l.worker.line; l != own {
		q.putBack(own, slices.Clone(l.waiting))
	}
}

// recheckIfStale asks the breaker again for a line that has long sought a probe,
// since another process has probably sent one by now.
func (q *queue) recheckIfStale(l *line) {
	if l.state == due && len(l.waiting) == 0 && q.now.Sub(l.dueAt) >= staleDue {
		q.shut(l)
	}
}

// try sends one message of a line that is due.
func (q *queue) try(l *line) {
	if l.state != due || len(l.waiting) == 0 || l.worker.freeSlots() == 0 {
		return
	}
	d := pickProbe(l.waiting, l.lastTried)
	if l == l.worker.line && d.origin.Attempts > 0 {
		// It may be poison, with good messages behind it on the queue.
		if l.searchUntil.IsZero() {
			l.searchUntil = q.now.Add(probeSearch)
		}
		if !q.reached(l.searchUntil) {
			return
		}
	}
	l.state, l.lastTried = trying, d.origin.ID
	l.trial = q.startJob(l.worker, []*delivery{d}, l)
}

// pickProbe chooses the message least likely to be poison: the oldest of those
// with the fewest attempts, and if it can, not the one that was tried last.
func pickProbe(candidates []*delivery, lastTried string) *delivery {
	suspicion := func(d *delivery) int {
		if d.origin.ID == lastTried {
			return 2*d.origin.Attempts + 1
		}
		return 2 * d.origin.Attempts
	}
	return slices.MinFunc(candidates, func(a, b *delivery) int { return suspicion(a) - suspicion(b) })
}

// detour is the line for the breaker that refused w's handler with err.
func (q *queue) detour(w *worker, err error) *line {
	refusal, ok := errors.AsType[*breaker.OpenError](err)
	if !ok {
		refusal = &breaker.OpenError{}
	}
	for _, l := range w.detours {
		if l.name == refusal.Name && l.state != flowing {
			return l
		}
	}
	l := &line{worker: w, name: refusal.Name, wait: refusal.Wait}
	w.detours = append(w.detours, l)
	q.shut(l)
	return l
}

// pruneDetours drops the detours that nothing waits in.
func (w *worker) pruneDetours() {
	w.detours = slices.DeleteFunc(w.detours, func(l *line) bool {
		unused := len(l.waiting) == 0 && l.state != trying
		if unused {
			l.stopWaiting()
		}
		return unused
	})
}
