//go:build fleet && linux

package fleettest

import (
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

const (
	outageLasts   = 12 * time.Second
	backlogTarget = 3 * time.Second
	quickCall     = 10 * time.Millisecond
)

// An outage is the time for which a dependency was down.
type outage struct {
	span
	requests int // to SQS, by the whole fleet
}

// rideOutage sends each worker 100 messages a second before, during and after an outage, and
// finishes the fleet.
func (f *fleet) rideOutage() outage {
	f.t.Helper()
	stopSending := f.stream(100)
	f.await("messages flow", func() bool { return f.successes() >= 100 })

	var o outage
	before := f.sqs.Requests().Total()
	f.dependency.down.Store(true)
	o.from = f.now()
	time.Sleep(outageLasts)
	o.requests, o.to = f.sqs.Requests().Total()-before, f.now()
	f.dependency.down.Store(false)

	time.Sleep(backlogTarget)
	stopSending()
	f.finish()
	return o
}

// backlogGone is how long after the recovery all that was sent before it had succeeded.
func (f *fleet) backlogGone(o outage) string {
	backlog := f.where(func(m *message) bool { return m.sentAt < o.to })
	return against(lastSuccess(backlog)-o.to, backlogTarget)
}

// checkHealthyFlow requires that the healthy worker did not wait for the recovery, and returns its
// p99 wait during the outage.
func (f *fleet) checkHealthyFlow(o outage) time.Duration {
	f.t.Helper()
	f.forbid("of the healthy worker waited out half the outage", func(m *message) bool {
		return m.worker == email && m.sentAt < o.to-outageLasts/2 && (len(m.calls) == 0 || m.calls[0].from > o.to)
	})
	return p99Wait(f.where(func(m *message) bool { return m.worker == email && o.from <= m.sentAt && m.sentAt < o.to }))
}

func TestOutageOnADedicatedQueueCostsSingleProbesAndFewRequests(t *testing.T) {
	t.Parallel()
	const mostRequests = 100
	f := newFleet(t, setting{queue: standard, workers: []string{charge}, callTakes: quickCall})
	f.start(4)
	o := f.rideOutage()

	if o.requests > mostRequests {
		t.Errorf("the fleet made %d SQS requests during the outage, want at most %d", o.requests, mostRequests)
	}
	t.Logf("%s; %v; %d SQS requests in the outage (limit %d); backlog gone in %s",
		f.checkDelivery(), f.checkProbing(callsOf(f.messages), 4), o.requests, mostRequests, f.backlogGone(o))
}

func TestOutageOnASharedQueueSparesTheHealthyWorker(t *testing.T) {
	t.Parallel()
	f := newFleet(t, setting{queue: standard, workers: []string{charge, email}, callTakes: quickCall})
	f.start(4)
	o := f.rideOutage()

	t.Logf("%s; %v; healthy p99 wait %s; backlog gone in %s", f.checkDelivery(), f.checkProbing(callsOf(f.of(charge)), 4),
		against(f.checkHealthyFlow(o), 100*time.Millisecond), f.backlogGone(o))
}

func TestOutageOnASharedFIFOQueueKeepsOrder(t *testing.T) {
	t.Parallel()
	f := newFleet(t, setting{queue: fifo, workers: []string{charge, email}, callTakes: quickCall})
	f.start(4)
	o := f.rideOutage()

	t.Logf("%s; %s; %v; healthy p99 wait %v; backlog gone in %s", f.checkDelivery(), f.checkOrder(),
		f.checkProbing(callsOf(f.of(charge)), 4), ms(f.checkHealthyFlow(o)), f.backlogGone(o))
}

func TestOutageWithRedisKilledCostsOneProbeAProcess(t *testing.T) {
	t.Parallel()
	f := newFleet(t, setting{queue: standard, workers: []string{charge, email}, callTakes: quickCall, redisFails: true})
	processes := f.start(4)
	f.send(50, charge, email)
	f.await("the breakers have used Redis", func() bool { return f.successes() == 100 })
	f.redis.Kill()
	o := f.rideOutage()

	var probes, atOnce int
	for _, p := range processes {
		if !p.wasDegraded() {
			t.Errorf("the health of process %d never said degraded", p.id)
		}
		own := slices.DeleteFunc(callsOf(f.of(charge)), func(c *call) bool { return c.process != p.id })
		seen := f.checkProbing(own, 1)
		probes, atOnce = probes+len(seen.probes), max(atOnce, seen.atOnce)
	}
	t.Logf("%s; %d probes from %d processes, %d at a time in each; healthy p99 wait %s; backlog gone in %s",
		f.checkDelivery(), probes, len(processes), atOnce, against(f.checkHealthyFlow(o), time.Second), f.backlogGone(o))
}

func TestReplacingTheFleetDuringAnOutageCostsNoMessage(t *testing.T) {
	t.Parallel()
	const waiting, rollouts = 300, 5
	// The healthy worker keeps each new fleet polling, so that each receives all that waits.
	f := newFleet(t, setting{queue: standard, workers: []string{charge, email}, callTakes: quickCall})
	allReceived := func() bool {
		depth := f.queue.Depth()
		return depth.InFlight == depth.Total()
	}
	f.dependency.down.Store(true)
	current := f.start(4)
	f.send(waiting, charge)
	f.await("the fleet holds the messages", allReceived)
	for range rollouts {
		next := f.start(4)
		f.stop(current)
		current = next
		f.await("the new fleet holds the messages", allReceived)
	}
	f.dependency.down.Store(false)
	f.finish()

	moved := f.where(func(m *message) bool { return len(m.leases) > rollouts })
	if len(moved) < waiting/2 {
		t.Errorf("only %d messages were received by every fleet, so the rollouts showed little", len(moved))
	}
	t.Logf("%s; %d were received more than %d times, under a maxReceiveCount of 3", f.checkDelivery(), len(moved), rollouts)
}

func TestHealthyMessagesPassALargeBlockedBacklogInBoundedMemory(t *testing.T) {
	const blocked, healthy, mostMemory = 30_000, 200, 100 << 20
	f := newFleet(t, setting{queue: standard, workers: []string{charge, email}})
	f.dependency.down.Store(true)
	f.send(blocked, charge)
	f.send(healthy, email)

	began := f.now()
	p := f.start(1)[0]
	f.await("the healthy messages are done", func() bool { return f.successes() == healthy })
	f.dependency.down.Store(false)
	f.await("the queue is empty", func() bool { return f.queue.Depth().Total() == 0 })
	peak := p.peakMemory()
	f.finish()

	if peak >= mostMemory && !underRaceDetector() {
		t.Errorf("the process had %d MiB resident, want under %d", peak>>20, mostMemory>>20)
	}
	t.Logf("%s; %d healthy done in %s; peak resident memory %d MiB (limit %d)", f.checkDelivery(),
		healthy, against(lastSuccess(f.of(email))-began, 25*time.Second), peak>>20, mostMemory>>20)
}

// underRaceDetector reports whether most of a process's memory is the detector's.
func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
