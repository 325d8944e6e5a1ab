package consumer

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

// A queue is the one owner of everything received from an SQS queue.
//
// Its state belongs to the goroutine in run, which never blocks on I/O or on a
// handler. Those run as tasks, each of which posts a function that applies its
// result. After each round of results, advance decides what to do next.
type queue struct {
	// These are fixed before run starts, and tasks may read them.
	Queue
	ref              sqsx.Ref
	setUp            sqsx.Queue
	leaseTime        time.Duration
	drainTimeout     time.Duration
	client           *sqs.Client
	workers          []*worker
	byType           map[string]*worker
	log              *quietLog
	onEvent          func(Event)
	inbox            chan func()
	done             chan struct{}
	intake           context.Context // ends when the stop begins
	alive            context.Context // outlives the stop
	values           context.Context // never ends
	tasks            sync.WaitGroup
	callers, runners crew // for SQS calls and for jobs, whose stacks differ
	vitals           vitals

	now, wakeAt time.Time
	deliveries  []*delivery // all that are in this process
	stages      [stageCount]amount
	groups      map[string]*group
	sweepAt     time.Time
	poller      poller
	holding     holding
	stop        stopping
	loadAt      time.Time // when the load was last reported

	outboxes                    []*outbox
	deletes, releases, requeues *outbox
	cleanups                    int // payloads being removed
}

const inboxSize = 1024

func newQueue(config Config, own Queue, hungry *atomic.Int32) *queue {
	own.MaxHeld = cmp.Or(own.MaxHeld, defaultMaxHeld)
	own.MaxHeldBytes = cmp.Or(own.MaxHeldBytes, defaultMaxHeldBytes)
	own.PollWait = max(cmp.Or(own.PollWait, min(defaultPollWait, config.DrainTimeout/2)).Truncate(time.Second), time.Second)
	ref, _ := sqsx.ParseRef(own.Name) // New has checked it
	q := &queue{
		Queue:        own,
		ref:          ref,
		drainTimeout: config.DrainTimeout,
		byType:       map[string]*worker{},
		log:          newQuietLog(config.Logger.With("queue", ref.Name)),
		onEvent:      config.OnEvent,
		inbox:        make(chan func(), inboxSize),
		done:         make(chan struct{}),
		groups:       map[string]*group{},
		poller:       poller{width: 1, yield: 1, hungry: hungry},
	}
	q.callers, q.runners = newCrew(&q.tasks), newCrew(&q.tasks)
	q.deletes = q.newOutbox(q.sendDeletes)
	q.releases = q.newOutbox(q.sendReleases)
	return q
}

// run consumes the queue until ctx ends and the stop is over.
func (q *queue) run(ctx context.Context) error {
	q.values = context.WithoutCancel(ctx)
	alive, end := context.WithCancel(q.values)
	defer end()
	q.intake, q.alive, q.now = ctx, alive, time.Now()
	for _, w := range q.workers {
		if w.startsOpen {
			q.refused(w)
		}
	}

	alarm := time.NewTimer(0)
	defer alarm.Stop()
	stopSignal := ctx.Done()
	for q.advance(); !q.stopped(); q.advance() {
		alarm.Reset(time.Until(q.wakeAt))
		q.vitals.busySince.clear()
		select {
		case apply := <-q.inbox:
			q.tick()
			apply()
			for range len(q.inbox) {
				(<-q.inbox)()
			}
		case <-alarm.C:
		case <-stopSignal:
			stopSignal = nil
		}
	}
	end()
	close(q.done)
	q.callers.disband()
	q.runners.disband()
	return q.finishStop()
}

// advance takes every message as far as it can go now. Leases come first, so
// that a process that was paused does not start a message that it has lost.
func (q *queue) advance() {
	q.tick()
	q.wakeAt = q.now.Add(time.Hour)
	q.sweep()
	if q.intake.Err() != nil {
		q.drain()
	} else {
		for _, w := range q.workers {
			q.dispatch(w)
		}
		q.shed()
		q.poll()
	}
	q.flush()
	if q.reached(q.loadAt.Add(loadEvery)) {
		q.publishLoad((*worker).load)
		q.callers.dismissIdle()
		q.runners.dismissIdle()
	}
	q.wakeBy(q.sweepAt)
}

func (q *queue) tick() {
	q.now = time.Now()
	q.vitals.busySince.set(q.now)
}

// wakeBy asks for an advance no later than t. It holds until the next advance.
func (q *queue) wakeBy(t time.Time) {
	if t.Before(q.wakeAt) {
		q.wakeAt = t
	}
}

// reached reports whether t has come, and asks to be woken if it has not.
func (q *queue) reached(t time.Time) bool {
	if q.now.Before(t) {
		q.wakeBy(t)
		return false
	}
	return true
}

// post has the queue's goroutine call apply. Only other goroutines may use it.
func (q *queue) post(apply func()) {
	select {
	case q.inbox <- apply: // much cheaper than a select on two channels
		return
	default:
	}
	select {
	case q.inbox <- apply:
	case <-q.done:
	}
}

func (q *queue) emit(e Event) {
	e.Queue = q.ref.Name
	q.onEvent(e)
}

// emitFor reports something that happened to one message.
func (q *queue) emitFor(d *delivery, kind EventKind, err error) {
	e := Event{Kind: kind, MessageID: d.origin.ID, Err: err}
	if d.worker != nil {
		e.Worker = d.worker.Type
	}
	q.emit(e)
}
