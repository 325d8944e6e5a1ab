package consumer

import (
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	// A worker keeps enough messages coming for this many round trips, to ride out
	// uneven handlers, but no more than maxAheadPerSlot, to leave work for the fleet.
	roundTripsAhead = 2
	maxAheadPerSlot = 16
	// minYield caps how much more is fetched because most messages cannot run.
	minYield = 1.0 / 16
	// maxSettling stops polling while SQS takes deletes slower than it gives messages.
	maxSettling = 1000
)

// A demand is how many messages a queue should have on their way from SQS.
type demand struct {
	messages int
	room     int  // what the hold bound leaves
	brisk    bool // a full poll is worked off within a second, so it is worth the saved requests
}

// nextPoll is the size of the next poll, or 0, given what polls under way asked for.
func (d demand) nextPoll(requested int) int {
	short := min(d.messages, d.room) - requested
	switch {
	case short <= 0:
		return 0
	case d.brisk:
		return min(sqsx.MaxBatch, d.room)
	}
	return min(sqsx.MaxBatch, short)
}

func (q *queue) demand() demand {
	var want demand
	var seeksProbe bool
	for _, w := range q.workers {
		switch w.line.state {
		case flowing:
			messages := w.demand(q.poller.roundTrip)
			want.messages += messages
			want.brisk = want.brisk || messages > 0 && w.pace() >= sqsx.MaxBatch
		case due:
			seeksProbe = seeksProbe || w.freeSlots() > 0
		}
	}
	want.messages = int(float64(want.messages) / max(q.poller.yield, minYield))
	if want.messages == 0 && seeksProbe {
		want.messages = 1
	}
	if want.messages > 0 && !q.settlingIsBehind() {
		want.room = q.room()
	}
	return want
}

func (q *queue) settlingIsBehind() bool {
	backlog := q.stages[settling]
	return backlog.count >= maxSettling || backlog.bytes >= q.MaxHeldBytes
}

// demand is how many more messages the worker can use.
func (w *worker) demand(roundTrip time.Duration) int {
	ahead := min(int(w.pace()*roundTrip.Seconds()*roundTripsAhead), w.Concurrency*maxAheadPerSlot)
	runs := w.freeSlots() + ahead
	if w.Batch != nil {
		return w.batcher.demand(runs, w.Batch.Size)
	}
	return max(runs-len(w.line.waiting), 0)
}

// pace is how many runs a second the worker's slots can do, or 0 before the first.
func (w *worker) pace() float64 {
	if w.slotTime == 0 {
		return 0
	}
	return float64(w.Concurrency) / w.slotTime.Seconds()
}
