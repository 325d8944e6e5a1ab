package breaker

import (
	"slices"
	"time"
)

// record is the state of one circuit, in memory or as read from its hash. breaker.lua describes
// the fields.
type record struct {
	generation   int64
	born         int64
	state        State // beneath any order
	since        time.Time
	nextProbe    time.Time
	probing      bool
	prober       string
	lease        time.Time // in Redis only: a process cannot outlive itself
	failedProbes int
	streak       int
	rampFrom     time.Time
	rampNext     time.Time
	successes    int64
	failures     int64
	lastError    string
	lastErrorAt  time.Time
	order        *Order       // replaced and never modified, so that copies can share it
	changes      []transition // likewise
}

type transition struct {
	Change
	generation int64
	by         string
}

func (r *record) heldOpen() bool { return r.order != nil && r.order.Action == HoldOpen }

func (r *record) effective() State {
	if r.heldOpen() {
		return Open
	}
	return r.state
}

// lastChangeTo returns the latest change to that state, or a zero transition.
func (r *record) lastChangeTo(state State) transition {
	for _, t := range slices.Backward(r.changes) {
		if t.To == state {
			return t
		}
	}
	return transition{}
}
