package main

import (
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

func wantFigure(t *testing.T, name string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 0.01) {
		t.Errorf("%s is %g, want %g", name, got, want)
	}
}

func TestAStragglerLowersOnlyTheWholeRate(t *testing.T) {
	s := scenario{messages: 100, takes: 10 * ms, slots: 1, workers: 1, queues: 1, processes: 1}
	tr := &trial{scenario: s, jobs: s.plan()}
	for i := range tr.jobs {
		start := time.Hour + time.Duration(i)*10*ms
		tr.runs = append(tr.runs, run{Job: i, Start: start, End: start + 10*ms})
	}
	tr.runs[99].End += time.Second

	wantFigure(t, "the whole share", tr.wholeShare(), 50)
	wantFigure(t, "the steady share", tr.steadyShare(), 100)
}

func TestTheMixedLimitIsSlotsOverMeanHandlerTime(t *testing.T) {
	s := scale(1).mixed()
	s.workers, s.queues, s.processes = 1, 1, 1
	wantFigure(t, "the limit", (&trial{scenario: s, jobs: s.plan()}).limit(), 256/0.050)
}

func TestAnOutageIsCountedFromWhatRan(t *testing.T) {
	tr := &trial{
		scenario: scenario{outage: window{To: 500 * ms}, resetTimeout: 100 * ms},
		jobs:     make([]job, 5),
		runs: []run{
			{Job: 0, Start: 50 * ms, End: 250 * ms, Failed: true}, // too early to be a probe
			{Job: 1, Start: 200 * ms, End: 300 * ms, Failed: true},
			{Job: 2, Start: 240 * ms, End: 340 * ms, Failed: true},
			{Job: 0, Start: 300 * ms, End: 400 * ms, Failed: true},
			{Job: 1, Start: 600 * ms, End: 620 * ms},
			{Job: 2, Start: 700 * ms, End: 720 * ms},
			{Job: 2, Start: 730 * ms, End: 750 * ms},
		},
		deadLettered: []int{0, 3},
	}
	wantFigure(t, "dead-lettered untried", tr.deadUntried(), 1)
	wantFigure(t, "lost", float64(tr.lost()), 1)
	wantFigure(t, "duplicates", tr.duplicates(), 1)
	wantFigure(t, "probes at once", tr.probesAtOnce(), 2)
	wantFigure(t, "recovery", tr.recovery(), 0.25)
	wantFigure(t, "out of order", tr.outOfOrder(), 3) // two overlaps, and job 0 after job 2
}

func TestBadFlagsAreNamed(t *testing.T) {
	_, err := parseFlags(strings.Fields("-workloads cpu,speed -contenders theirs -rounds -1 -scale 0 -profile nobody"))
	for _, want := range []string{`"speed"`, `"theirs"`, "-rounds", "-scale", "-profile"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error does not name %s: %v", want, err)
		}
	}
}

func TestEveryContenderKeepsFIFOOrder(t *testing.T) {
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("SQSBREAKER_REQUIRE_SERVERS") != "1" {
		t.Skip(err)
	}
	w := scale(1).fifo()
	w.contenders, w.rounds = everyone, 1
	w.scenarios = []scenario{{messages: 100, groups: 5, slots: 8, takes: ms, redisLatency: ms}}
	results, err := runWorkload(t.Context(), w, options{redis: "redis-server"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	printTable(&out, w, results)
	if want := "| Runs out of order | 0 | 0 | 0 | – | 0: met |"; !strings.Contains(out.String(), want) {
		t.Errorf("the table lacks %s:\n%s", want, &out)
	}
}
