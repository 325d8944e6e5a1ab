package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

const (
	trialTimeout = 5 * time.Minute
	// warmUp lets polls start before paced messages do.
	warmUp = time.Second
	// settleTime is long enough for sqsbreaker's spare polls to end.
	settleTime = 7 * time.Second
)

// scenario is the conditions of a trial. A zero count of queues, workers or processes means one.
type scenario struct {
	name string

	messages  int
	bodySize  int           // 256 bytes if zero
	interval  time.Duration // between sends; zero makes them a backlog
	groups    int           // makes the queue FIFO
	takes     time.Duration // in the handler
	slowTakes time.Duration // instead, for one message in ten

	queues, workers, processes int
	slots                      int // of each worker in each process
	queue                      fakesqs.QueueConfig
	sqsLatency, redisLatency   time.Duration

	failureLimit int           // 5 if zero
	resetTimeout time.Duration // 10 s if zero
	outage       window        // of the first worker's dependency
	idleFor      time.Duration // if set, requests are counted over this long after the work, and not during it
}

// trial is what happened when one contender ran one scenario.
type trial struct {
	scenario
	jobs         []job
	runs         []run // by start
	byProcess    []int // how many runs each made
	usage        usage // CPU of all processes, and memory of the largest
	deadLettered []int // jobs

	elapsed    time.Duration
	sqsCalls   int
	redis      redisStats
	redisPing  time.Duration
	polls      int // waiting at the end
	harnessCPU time.Duration
}

// stage is the servers of one trial.
type stage struct {
	sqs    *fakesqs.Server
	queues []*fakesqs.Queue
	redis  *redisServer
	spec   spec
}

func runTrial(ctx context.Context, s scenario, contender, redisProgram, profile string) (*trial, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, trialTimeout, fmt.Errorf("not finished after %v", trialTimeout))
	defer cancel()
	s.queues, s.workers, s.processes = max(s.queues, 1), max(s.workers, 1), max(s.processes, 1)
	t := &trial{scenario: s, jobs: s.plan()}

	st := &stage{sqs: fakesqs.New(), spec: spec{
		Contender: contender, Slots: s.slots, Outage: s.outage, Profile: profile,
		FailureLimit: cmp.Or(s.failureLimit, 5), ResetTimeout: cmp.Or(s.resetTimeout, 10*time.Second),
	}}
	defer st.sqs.Close()
	if err := st.setUpSQS(s); err != nil {
		return nil, err
	}
	var err error
	if st.redis, err = startRedis(ctx, redisProgram); err != nil {
		return nil, err
	}
	defer st.redis.stop()
	st.spec.Redis = st.redis.addr
	if s.redisLatency > 0 {
		proxy, err := startDelay(st.redis.addr, s.redisLatency)
		if err != nil {
			return nil, err
		}
		defer proxy.Close()
		st.spec.Redis = proxy.Addr().String()
	}
	if t.redisPing, err = pingTime(ctx, st.spec.Redis); err != nil {
		return nil, err
	}

	if err := st.perform(ctx, t); err != nil {
		return nil, err
	}
	if err := st.noteDeadLetters(t); err != nil {
		return nil, err
	}
	if lost := t.lost(); lost > 0 {
		return nil, fmt.Errorf("%d of %d messages were neither handled nor dead-lettered", lost, len(t.jobs))
	}
	return t, nil
}

// plan gives every contender the same jobs.
func (s scenario) plan() []job {
	jobs := make([]job, s.messages)
	for i := range jobs {
		jobs[i] = job{takes: s.takes, fragile: i%s.workers == 0}
		if s.groups > 0 {
			jobs[i].group = strconv.Itoa(i % s.groups)
		}
	}
	if s.slowTakes > 0 {
		random := rand.New(rand.NewPCG(1, 1))
		for ten := range slices.Chunk(jobs, 10) {
			ten[random.IntN(len(ten))].takes = s.slowTakes
		}
	}
	return jobs
}

func (st *stage) setUpSQS(s scenario) (err error) {
	for i := range s.queues {
		s.queue.Name = "queue" + strconv.Itoa(i)
		if s.groups > 0 {
			s.queue.Name += ".fifo"
		}
		st.queues = append(st.queues, st.sqs.CreateQueue(s.queue))
		st.spec.Queues = append(st.spec.Queues, st.queues[i].URL())
	}
	for i := range s.workers {
		st.spec.Workers = append(st.spec.Workers, "worker"+strconv.Itoa(i))
	}
	st.sqs.SetLatency(s.sqsLatency)
	st.spec.SQS, err = st.sqs.Listen()
	return err
}

// perform runs the contender's processes until the queues are empty.
func (st *stage) perform(ctx context.Context, t *trial) error {
	if t.interval == 0 {
		for i := range t.jobs {
			st.send(t, i)
		}
	}
	runtime.GC() // now, and not at the contender's expense

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var fleet []*process
	for range t.processes {
		p, err := startProcess(ctx, st.spec, fail)
		if err != nil {
			return err
		}
		defer func() { _ = p.stop() }()
		fleet, st.spec.Profile = append(fleet, p), ""
		select {
		case <-p.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}

	err := st.count(ctx, t, func() error { return st.work(ctx, t, fleet) })
	if err == nil && t.idleFor > 0 {
		if err = sleep(ctx, settleTime); err == nil {
			err = st.count(ctx, t, func() error { return sleep(ctx, t.idleFor) })
		}
	}
	if err != nil {
		return err
	}

	for _, p := range fleet {
		if err := p.stop(); err != nil {
			return err
		}
		t.runs, t.byProcess = append(t.runs, p.runs...), append(t.byProcess, len(p.runs))
		t.usage = usage{CPU: t.usage.CPU + p.usage.CPU, PeakMiB: max(t.usage.PeakMiB, p.usage.PeakMiB)}
	}
	slices.SortFunc(t.runs, func(a, b run) int { return cmp.Compare(a.Start, b.Start) })
	return nil
}

func (st *stage) work(ctx context.Context, t *trial, fleet []*process) error {
	start := time.Now().Round(0) // processes share only the wall clock
	for _, p := range fleet {
		if err := p.begin(start); err != nil {
			return err
		}
	}
	for i := 0; t.interval > 0 && i < len(t.jobs); i++ {
		if err := sleep(ctx, warmUp+time.Duration(i)*t.interval-time.Since(start)); err != nil {
			return err
		}
		t.jobs[i].sent = time.Since(start)
		st.send(t, i)
	}
	return until(ctx, func() bool {
		return !slices.ContainsFunc(st.queues, func(q *fakesqs.Queue) bool { return q.Depth().Total() > 0 })
	})
}

func (st *stage) send(t *trial, i int) {
	st.queues[i/t.workers%t.queues].Send(fakesqs.Message{
		Body:       t.jobs[i].body(i, cmp.Or(t.bodySize, 256)),
		Attributes: map[string]string{workerAttribute: st.spec.Workers[i%t.workers]},
		GroupID:    t.jobs[i].group,
	})
}

// count notes what the servers were asked during phase.
func (st *stage) count(ctx context.Context, t *trial, phase func() error) error {
	before, err := st.redis.stats(ctx)
	if err != nil {
		return err
	}
	start, calls, cpu := time.Now(), st.sqs.Requests().Total(), cpuTime()
	if err := phase(); err != nil {
		return err
	}
	t.elapsed, t.sqsCalls, t.harnessCPU = time.Since(start), st.sqs.Requests().Total()-calls, cpuTime()-cpu
	t.polls = st.sqs.Polling()
	after, err := st.redis.stats(ctx)
	t.redis = after.since(before)
	return err
}

func (st *stage) noteDeadLetters(t *trial) error {
	if t.queue.MaxReceiveCount == 0 {
		return nil
	}
	for _, q := range st.queues {
		for _, m := range q.DeadLetter().Messages() {
			number, err := jobNumber(m.Body)
			if err != nil {
				return fmt.Errorf("reading a dead letter: %w", err)
			}
			t.deadLettered = append(t.deadLettered, number)
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func until(ctx context.Context, done func() bool) error {
	for !done() {
		if err := sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
