//go:build fleet && linux

package fleettest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

func TestFaultsLoseNothingAndExplainEveryDuplicate(t *testing.T) {
	total := 30_000
	if os.Getenv("SQSBREAKER_SOAK") == "1" {
		total = 1_000_000
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SQSBREAKER_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatalf("read SQSBREAKER_SEED: %v", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("repeat this schedule with SQSBREAKER_SEED=%d", seed)
		}
	})

	// Crashes spend receives, so there are enough for every message to succeed.
	f := newFleet(t, setting{
		queue: standard, workers: []string{charge, email}, visibility: chaosVisibility, maxReceiveCount: 10,
		callTakes: quickCall, redisFails: true,
	})
	s := newSchedule(f, seed)
	began := time.Now()
	for allSent := f.feed(total); !allSent(); {
		s.playRound()
	}
	faultsEnded := time.Now()
	f.finish()

	lost := f.forbid("never succeeded", func(m *message) bool { return m.success() == nil })
	f.forbid("were dead-lettered", func(m *message) bool { return m.deadLettered })
	if !slices.ContainsFunc(f.processes, (*process).wasDegraded) {
		t.Error("no process noticed a fault of Redis")
	}
	t.Logf("seed %d: %d messages in %v under %v; %d lost; %s; %s", seed, len(f.messages),
		faultsEnded.Sub(began).Round(time.Second), s, lost, s.checkDuplicates(), s.checkFlatness(faultsEnded))
}

// feed sends up to 2,400 messages a second until total have gone. It holds back for a fleet that
// is behind, so that the faults last as long as the work on any machine.
func (f *fleet) feed(total int) (allSent func() bool) {
	const eachStep, mostVisible = 12, 5000
	var sent atomic.Int64
	workers := f.setting.workers
	f.repeat(func() {
		if f.queue.Depth().Visible < mostVisible {
			each := min(eachStep, (total-int(sent.Load()))/len(workers))
			f.send(each, workers...)
			sent.Add(int64(each * len(workers)))
		}
	})
	return func() bool { return int(sent.Load()) == total }
}

func (s *schedule) checkDuplicates() string {
	s.t.Helper()
	unexplained := s.forbid("ran again with no fault to explain it", func(m *message) bool { return m.duplicates() > len(s.blowsTo(m)) })
	if unexplained > 0 {
		s.t.Logf("the faults, by process: %v", s.blows)
	}
	struck, duplicates := 0, map[faultKind]int{}
	for _, m := range s.messages {
		blows := s.blowsTo(m)
		if len(blows) > 0 {
			struck++
		}
		for _, b := range blows[:min(m.duplicates(), len(blows))] {
			duplicates[b.kind]++
		}
	}
	if struck == 0 {
		s.t.Error("no fault struck a process that held a message")
	}
	return fmt.Sprintf("%d held by a process when it was struck; duplicates: %d by %s, %d by %s, %d unexplained",
		struck, duplicates[killed], killed, duplicates[paused], paused, unexplained)
}

// checkFlatness compares the start of each veteran's run with its end. Load moves the figures up
// and down, but only a leak raises the least that they come down to.
func (s *schedule) checkFlatness(end time.Time) string {
	s.t.Helper()
	// Room for connection pools to fill: an idle connection keeps two goroutines and its buffers.
	const spareGoroutines, spareHeap = 100, 2 << 20

	var early, late vitals // the highest floors
	for _, p := range s.veterans {
		reports := slices.DeleteFunc(slices.Clone(p.vitals()), func(v vitals) bool { return v.LiveHeap == 0 || v.At.After(end) })
		quarter := len(reports) / 4
		if quarter == 0 {
			s.t.Fatalf("process %d reported its heap only %d times", p.id, len(reports))
		}
		// The first quarter is for warming up.
		before, after := floor(reports[quarter:2*quarter]), floor(reports[3*quarter:])
		if after.Goroutines > before.Goroutines+spareGoroutines {
			s.t.Errorf("process %d grew from %d goroutines to %d", p.id, before.Goroutines, after.Goroutines)
		}
		if after.LiveHeap > before.LiveHeap+spareHeap {
			s.t.Errorf("the live heap of process %d grew from %d KiB to %d", p.id, before.LiveHeap>>10, after.LiveHeap>>10)
		}
		early, late = higher(early, before), higher(late, after)
	}
	return fmt.Sprintf("from the second quarter to the last, goroutines %d → %d and live heap %d → %d KiB",
		early.Goroutines, late.Goroutines, early.LiveHeap>>10, late.LiveHeap>>10)
}

func floor(reports []vitals) vitals {
	least := reports[0]
	for _, v := range reports {
		least = vitals{Goroutines: min(least.Goroutines, v.Goroutines), LiveHeap: min(least.LiveHeap, v.LiveHeap)}
	}
	return least
}

func higher(a, b vitals) vitals {
	return vitals{Goroutines: max(a.Goroutines, b.Goroutines), LiveHeap: max(a.LiveHeap, b.LiveHeap)}
}
