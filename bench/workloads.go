package main

import (
	"fmt"
	"math"
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

const ms = time.Millisecond

// workload is one table: what to run, and what to make of it.
type workload struct {
	name       string
	about      string
	contenders []string // unless a flag names others
	rounds     int      // likewise
	scenarios  []scenario
	rows       []row
}

// scale shrinks or grows a workload.
type scale float64

func (k scale) count(n int) int { return max(10, int(math.Round(float64(k)*float64(n)))) }

func (k scale) time(d time.Duration) time.Duration {
	return time.Duration(float64(k) * float64(d)).Round(10 * ms)
}

func workloads(factor float64) []workload {
	k := scale(factor)
	return []workload{
		k.throughput(), k.redisLatency(), k.cpu(), k.latency(), k.idle(), k.fifo(),
		k.fleet(), k.backlog(), k.bodies(), k.wide(), k.outage(),
	}
}

// mixed has handlers of uneven length, which leave slots empty in a consumer that waits for a whole batch.
func (k scale) mixed() scenario {
	return scenario{messages: k.count(30_000), slots: 256, sqsLatency: 20 * ms, takes: 20 * ms, slowTakes: 320 * ms}
}

func (k scale) empty() scenario { return scenario{messages: k.count(30_000), slots: 256} }

const (
	wholeLabel  = "Share of the limit, whole backlog"
	steadyLabel = "Share of the limit, steady state"
)

var (
	nearLimit = atLeast(95, "at least 95%, aiming for 98%")
	none      = atMost(0, "0")
)

func (k scale) throughput() workload {
	s := k.mixed()
	return workload{
		name: "throughput", contenders: everyone, rounds: 3, scenarios: []scenario{s},
		about: fmt.Sprintf("A backlog of %d, 256 slots, an SQS round trip of 20 ms, and handlers of 20 ms with one in ten at 320 ms. "+
			"The limit is slots ÷ mean nominal handler time. The whole backlog is from the first handler's start to the last one's end, "+
			"and steady state is from 10%% to 90%% of the messages.", s.messages),
		rows: []row{
			{"The limit, messages a second", "%.0f", of(0, (*trial).limit), target{}},
			{"Messages a second, whole backlog", "%.0f", of(0, (*trial).wholeRate), target{}},
			{"Messages a second, steady state", "%.0f", of(0, (*trial).steadyRate), target{}},
			{wholeLabel, "%.1f%%", of(0, (*trial).wholeShare), nearLimit},
			{steadyLabel, "%.1f%%", of(0, (*trial).steadyShare), nearLimit},
			{"SQS requests a message", "%.4f", of(0, (*trial).requestsPerMessage), atMost(0.205, "at most 0.205")},
			{"Redis script calls a message", "%.3f", of(0, (*trial).scriptsPerMessage), atMost(0.2, "at most 0.2")},
			{"Redis script calls a second", "%.0f", of(0, (*trial).scriptsPerSecond), target{}},
			{"Time inside one script call (INFO commandstats)", "%.1f µs", of(0, func(t *trial) float64 { return t.perScript(t.redis.scriptTime) }), target{}},
			{"All of Redis's CPU, for each script call (INFO cpu)", "%.1f µs", of(0, func(t *trial) float64 { return t.perScript(t.redis.cpu) }), target{}},
			{"CPU a message", "%.1f µs", of(0, (*trial).cpuPerMessage), target{}},
			{"Duplicates", "%.0f", of(0, (*trial).duplicates), none},
			{"Cores used by the embedded SQS", "%.2f", of(0, (*trial).harnessCores), target{}},
		},
	}
}

func (k scale) redisLatency() workload {
	w := workload{
		name: "redis", contenders: []string{ours}, rounds: 3,
		about: "As throughput, through a proxy that lengthens each round trip to Redis.",
	}
	for i, latency := range []time.Duration{1 * ms, 5 * ms} {
		s := k.mixed()
		s.name, s.redisLatency = latency.String(), latency
		with := fmt.Sprintf(", %d ms added", latency/ms)
		w.scenarios = append(w.scenarios, s)
		w.rows = append(w.rows,
			row{"Measured round trip at rest" + with, "%.2f ms", of(i, func(t *trial) float64 { return millis(t.redisPing) }), target{}},
			row{wholeLabel + with, "%.1f%%", of(i, (*trial).wholeShare), nearLimit},
			row{steadyLabel + with, "%.1f%%", of(i, (*trial).steadyShare), nearLimit},
			row{"Redis script calls a message" + with, "%.3f", of(i, (*trial).scriptsPerMessage), atMost(0.2, "at most 0.2")},
		)
	}
	return w
}

func (k scale) cpu() workload {
	s := k.empty()
	return workload{
		name: "cpu", contenders: everyone, rounds: 3, scenarios: []scenario{s},
		about: fmt.Sprintf("A backlog of %d, 256 slots, an empty handler and no latency. CPU is the user and system time of the contender's process.", s.messages),
		rows: []row{
			{"CPU a message", "%.1f µs", of(0, (*trial).cpuPerMessage),
				target{"at most 1.2× the loop, aiming below 1.0×", func(ours, loop float64) float64 { return 1.2*loop - ours }}},
			{"Messages a second, whole backlog", "%.0f", of(0, (*trial).wholeRate), target{}},
			{"SQS requests a message", "%.4f", of(0, (*trial).requestsPerMessage), target{}},
			{"Redis script calls a message", "%.3f", of(0, (*trial).scriptsPerMessage), target{}},
		},
	}
}

func (k scale) latency() workload {
	s := scenario{messages: k.count(100), interval: 25 * ms, slots: 10}
	wait := func(q float64) func(round) float64 {
		return of(0, func(t *trial) float64 { return t.wait(q, func(job) bool { return true }) })
	}
	return workload{
		name: "latency", contenders: everyone, rounds: 3, scenarios: []scenario{s},
		about: fmt.Sprintf("%d messages 25 ms apart, 10 slots, an empty handler and no latency.", s.messages),
		rows: []row{
			{"From send to handler start, median", "%.2f ms", wait(0.5),
				target{"within 2 ms of the loop", func(ours, loop float64) float64 { return loop + 2 - ours }}},
			{"From send to handler start, 99th percentile", "%.2f ms", wait(0.99), target{}},
		},
	}
}

func (k scale) idle() workload {
	s := scenario{messages: 1000, slots: 64, takes: 20 * ms, sqsLatency: 20 * ms, idleFor: k.time(30 * time.Second)}
	return workload{
		name: "idle", contenders: []string{ours}, rounds: 1, scenarios: []scenario{s},
		about: fmt.Sprintf("64 slots and an empty queue, watched for %v, from %v after a burst of 1000 messages. "+
			"Script calls include the one that renews the process's own record, every 30 s.", s.idleFor, settleTime),
		rows: []row{
			{"Long polls waiting", "%.0f", of(0, func(t *trial) float64 { return float64(t.polls) }), atMost(1, "1")},
			{"SQS requests", "%.0f", of(0, func(t *trial) float64 { return float64(t.sqsCalls) }), target{}},
			{"Redis script calls", "%.0f", of(0, func(t *trial) float64 { return float64(t.redis.scripts) }), none},
		},
	}
}

func (k scale) fifo() workload {
	s := k.mixed()
	s.groups = 1000
	return workload{
		name: "fifo", contenders: []string{ours, loop}, rounds: 3, scenarios: []scenario{s},
		about: "As throughput, on a FIFO queue whose messages are dealt in turn to 1000 groups.",
		rows: []row{
			{wholeLabel, "%.1f%%", of(0, (*trial).wholeShare), atLeast(90, "at least 90%")},
			{steadyLabel, "%.1f%%", of(0, (*trial).steadyShare), atLeast(90, "at least 90%")},
			{"SQS requests a message", "%.4f", of(0, (*trial).requestsPerMessage), target{}},
			{"Runs out of order", "%.0f", of(0, (*trial).outOfOrder), none},
		},
	}
}

func (k scale) fleet() workload {
	each := k.count(1250)
	w := workload{
		name: "fleet", contenders: []string{ours}, rounds: 3,
		about: fmt.Sprintf("As throughput, with several processes on one breaker, and 16 slots and %d messages for each.", each),
		rows:  []row{{"Messages a second, 1 process, whole backlog", "%.0f", of(0, (*trial).wholeRate), target{}}},
	}
	for i, processes := range []int{1, 4, 16} {
		s := k.mixed()
		s.name, s.processes, s.slots, s.messages = fmt.Sprint(processes), processes, 16, each*processes
		w.scenarios = append(w.scenarios, s)
		if processes == 1 {
			continue
		}
		linear := func(rate func(*trial) float64) func(round) float64 {
			return func(r round) float64 { return 100 * growth(i, rate)(r) / float64(processes) }
		}
		with := fmt.Sprintf(", %d processes", processes)
		w.rows = append(w.rows,
			row{"Share of linear, whole backlog" + with, "%.1f%%", linear((*trial).wholeRate), atLeast(90, "at least 90%")},
			row{"Share of linear, steady state" + with, "%.1f%%", linear((*trial).steadyRate), atLeast(90, "at least 90%")},
			row{"Busiest process ÷ an even share" + with, "%.2f×", of(i, (*trial).largestShare), atMost(1.25, "no hoarding, taken as at most 1.25×")},
			row{"Redis script calls a second" + with, "%.0f", of(i, (*trial).scriptsPerSecond), target{}},
		)
	}
	return w
}

var flat = atMost(1.25, "flat, taken as at most 1.25×")

func (k scale) backlog() workload {
	small, large := k.empty(), k.empty()
	small.name, large.name, large.messages = "1x", "10x", 10*small.messages
	return workload{
		name: "backlog", contenders: []string{ours}, rounds: 3, scenarios: []scenario{small, large},
		about: fmt.Sprintf("As cpu, with backlogs of %d and %d. Memory is the peak resident size, on Linux.", small.messages, large.messages),
		rows: []row{
			{"Memory, small backlog", "%.1f MiB", of(0, (*trial).peakMemory), target{}},
			{"Memory, ten times the backlog", "%.1f MiB", of(1, (*trial).peakMemory), target{}},
			{"Growth of memory", "%.2f×", growth(1, (*trial).peakMemory), flat},
			{"CPU a message, small backlog", "%.1f µs", of(0, (*trial).cpuPerMessage), target{}},
			{"CPU a message, ten times the backlog", "%.1f µs", of(1, (*trial).cpuPerMessage), target{}},
			{"Growth of CPU a message", "%.2f×", growth(1, (*trial).cpuPerMessage), atMost(1.2, "at most 1.2×")},
		},
	}
}

func (k scale) bodies() workload {
	// The attribute counts towards SQS's 1 MiB.
	small := scenario{name: "1x", messages: k.count(150), bodySize: 1<<20 - 64, slots: 10, takes: 100 * ms}
	large := small
	large.name, large.messages = "3x", 3*small.messages
	return workload{
		name: "bodies", contenders: []string{ours}, rounds: 3, scenarios: []scenario{small, large},
		about: fmt.Sprintf("Backlogs of %d and %d bodies of 1 MiB, 10 slots, and handlers of 100 ms.", small.messages, large.messages),
		rows: []row{
			{"Memory, small backlog", "%.0f MiB", of(0, (*trial).peakMemory), target{}},
			{"Memory, three times the backlog", "%.0f MiB", of(1, (*trial).peakMemory), target{}},
			{"Growth of memory", "%.2f×", growth(1, (*trial).peakMemory), flat},
			{"CPU a message, three times the backlog", "%.0f µs", of(1, (*trial).cpuPerMessage), target{}},
		},
	}
}

func (k scale) wide() workload {
	small := scenario{name: "1x", messages: k.count(30_000), queues: 100, workers: 10, slots: 10}
	large := small
	large.name, large.messages = "3x", 3*small.messages
	return workload{
		name: "wide", contenders: []string{ours}, rounds: 3, scenarios: []scenario{small, large},
		about: fmt.Sprintf("Backlogs of %d and %d over 100 queues and 1000 workers, each with 10 slots and a breaker, and an empty handler.", small.messages, large.messages),
		rows: []row{
			{"Memory, small backlog", "%.0f MiB", of(0, (*trial).peakMemory), target{}},
			{"Memory, three times the backlog", "%.0f MiB", of(1, (*trial).peakMemory), target{}},
			{"Growth of memory", "%.2f×", growth(1, (*trial).peakMemory), flat},
			{"CPU a message, three times the backlog", "%.1f µs", of(1, (*trial).cpuPerMessage), target{}},
			{"SQS requests a message, three times the backlog", "%.4f", of(1, (*trial).requestsPerMessage), target{}},
			{"Redis script calls a message, three times the backlog", "%.3f", of(1, (*trial).scriptsPerMessage), target{}},
		},
	}
}

func (k scale) outage() workload {
	const before, after, interval = time.Second, 3 * time.Second, 5 * ms
	down := k.time(12 * time.Second)
	s := scenario{
		messages: int((before + down + after) / interval), interval: interval, takes: 20 * ms,
		processes: 4, workers: 2, slots: 10, failureLimit: 3, resetTimeout: time.Second,
		queue:  fakesqs.QueueConfig{Visibility: 2 * time.Second, MaxReceiveCount: 3},
		outage: window{From: warmUp + before, To: warmUp + before + down},
	}
	return workload{
		name: "outage", contenders: everyone, rounds: 1, scenarios: []scenario{s},
		about: fmt.Sprintf("Two workers share a queue, with 100 messages a second and 10 slots each, in 4 processes. One's dependency is down for %v, "+
			"in which it is sent %d messages. Handlers take 20 ms, and %v to fail. Visibility is 2 s and maxReceiveCount 3. "+
			"Breakers open after 3 failures, for 1 s, and are local in the peers. A probe is a call to the failed dependency after its first second down.",
			down, down/(2*interval), failureTime),
		rows: []row{
			{"Dead-lettered untried", "%.0f", of(0, (*trial).deadUntried), none},
			{"Dead-lettered in all", "%.0f", of(0, func(t *trial) float64 { return float64(len(t.deadLettered)) }), target{}},
			{"Duplicates", "%.0f", of(0, (*trial).duplicates), none},
			{"Probes", "%.0f", of(0, func(t *trial) float64 { return float64(len(t.probes())) }), target{}},
			{"Most probes at once", "%.0f", of(0, (*trial).probesAtOnce), atMost(1, "1")},
			{"Healthy worker's wait, 99th percentile", "%.1f ms",
				of(0, func(t *trial) float64 { return t.wait(0.99, func(j job) bool { return !j.fragile }) }), atMost(100, "under 100 ms")},
			{"From recovery until what is left of the backlog is gone", "%.2f s", of(0, (*trial).recovery), atMost(3, "within 3 s")},
			{"SQS requests a message", "%.2f", of(0, (*trial).requestsPerMessage), target{}},
		},
	}
}
