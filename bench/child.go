package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"sync"
	"time"
)

// childVariable, in the environment, makes this program a contender's process.
// It then reads a spec, answers with an empty report, and reads the time to
// start. It reports its runs as it goes, and its usage when its input ends.
const childVariable = "SQSBREAKER_BENCH_CHILD"

// A contender consumes the spec's queues until ctx ends.
type contender func(ctx context.Context, s spec, handle handler) error

// A handler is given the first headerLength bytes of a body.
type handler func(header string) error

const (
	ours      = "ours"
	loop      = "loop"
	watermill = "watermill"
)

var (
	everyone   = []string{ours, loop, watermill}
	contenders = map[string]contender{ours: runOurs, loop: runLoop, watermill: runWatermill}
)

// spec is what one process is to do.
type spec struct {
	Contender    string
	SQS, Redis   string   // addresses
	Queues       []string // URLs
	Workers      []string // the types on each queue
	Slots        int      // of each worker
	FailureLimit int
	ResetTimeout time.Duration
	Outage       window // from the start
	Profile      string
}

type window struct{ From, To time.Duration }

func (w window) contains(t time.Duration) bool { return w.From <= t && t < w.To }

type report struct {
	Runs  []run
	Usage *usage // only in the last report
}

// run is one call of the handler. Its times count from the trial's start.
type run struct {
	Job        int
	Start, End time.Duration
	Failed     bool
}

func runChild(in io.Reader, out io.Writer) error {
	var s spec
	var start time.Time
	orders, log := gob.NewDecoder(in), &runLog{out: gob.NewEncoder(out)}
	if err := orders.Decode(&s); err != nil {
		return fmt.Errorf("reading the spec: %w", err)
	}
	if err := errors.Join(log.send(nil), orders.Decode(&start)); err != nil {
		return fmt.Errorf("waiting for the start: %w", err)
	}
	if s.Profile != "" {
		file, err := os.Create(s.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
	}

	before := cpuTime()
	ended := make(chan error, 2)
	go func() {
		err := contenders[s.Contender](context.Background(), s, newHandler(start, s.Outage, log.add))
		ended <- errors.Join(errors.New(s.Contender+" stopped by itself"), err)
	}()
	go func() {
		_, err := io.Copy(io.Discard, in)
		ended <- err
	}()
	if err := <-ended; err != nil {
		return err
	}
	// The queues are empty by now, so the process leaves without waiting for its polls.
	used := usage{CPU: cpuTime() - before, PeakMiB: peakMiB()}
	pprof.StopCPUProfile()
	return log.send(&used)
}

// runLog passes runs on in batches, so that keeping them does not count as the contender's memory.
type runLog struct {
	mu   sync.Mutex
	out  *gob.Encoder
	runs []run
	err  error
}

func (l *runLog) add(r run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runs = append(l.runs, r); len(l.runs) == 1024 {
		l.flush(nil)
	}
}

func (l *runLog) send(u *usage) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush(u)
	return l.err
}

func (l *runLog) flush(u *usage) {
	if l.err == nil {
		l.err = l.out.Encode(report{Runs: l.runs, Usage: u})
	}
	l.runs = l.runs[:0]
}
