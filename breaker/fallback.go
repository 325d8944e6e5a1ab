package breaker

// inheritance is what Redis last said about a circuit, kept for the moment when it is away.
type inheritance struct {
	view       view
	pending    bool  // the circuit has not been used since
	ownProbe   bool  // the probe in view runs in this process
	vouched    bool  // a call from this process has succeeded since the circuit was last used
	generation int64 // the last one taken over
}

// bequeath leaves an answer from Redis for the circuit to start from if it has to take over.
func (c *circuit) bequeath(v *view, ownProbe, succeeded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.fleet
	if v.storeTime.Before(f.view.storeTime) && v.generation < f.view.generation {
		return // overtaken by the answer to another Breaker, or to an order
	}
	f.ownProbe = ownProbe || f.ownProbe && v.generation == f.view.generation
	f.view, f.pending = *v, true
	f.vouched = f.vouched || succeeded
}

// inherit takes over from Redis. What the circuit found out by itself in an earlier outage stands
// unless something has disproved it since, so that a flapping Redis does not reset it.
func (c *circuit) inherit() {
	f := &c.fleet
	if !f.pending {
		return
	}
	fleet, vouched := f.view.onLocalClock(), f.vouched
	f.pending, f.vouched = false, false

	if fleet.probing && !f.ownProbe {
		// Its verdict cannot arrive, so wait out its lease.
		fleet.state, fleet.probing, fleet.nextProbe = Open, false, fleet.lease
	}
	openedHere := c.state != Closed && c.generation != f.generation
	if openedHere && !vouched && fleet.order == nil && !fleet.probing {
		c.order = nil
		c.nextProbe = later(c.nextProbe, fleet.nextProbe)
		return
	}
	if vouched || c.state != Closed || fleet.state != Closed {
		c.tripwire = tripwire{}
	}
	c.record, f.generation = fleet, fleet.generation
}
