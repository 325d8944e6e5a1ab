package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/presence"
)

const (
	errorColumn   = 48 // characters of an error in the table; the details have all of it
	recentChanges = 5  // shown for each breaker, unless one was named
	clearScreen   = "\x1b[H\x1b[2J"
)

type statusCmd struct {
	Name     string        `arg:"" optional:"" help:"One breaker, with its whole history."`
	Watch    bool          `short:"w" xor:"mode" help:"Refresh until interrupted."`
	Interval time.Duration `default:"2s" help:"The time between refreshes."`
	Check    bool          `xor:"mode" help:"Exit with 3 unless every breaker shown is closed."`
}

func (statusCmd) Help() string {
	return "It reads only Redis, and writes nothing." + examples(
		"sqsbreaker status",
		"sqsbreaker status orders/charge --watch",
		`sqsbreaker status --json | jq '.breakers[] | select(.state != "closed")'`)
}

func (c *statusCmd) Validate() error {
	if c.Interval < 100*time.Millisecond {
		return errors.New("--interval must be 100ms or more")
	}
	return nil
}

func (c *statusCmd) Run(ctx context.Context, a *app) error {
	store, err := a.store(ctx)
	if err != nil {
		return err
	}
	if c.Watch {
		return c.watch(ctx, a, store)
	}
	f, err := c.read(ctx, store)
	if f.Breakers == nil {
		return err
	}
	if err := cmp.Or(a.print(f, func(p *page) { c.write(p, f, store) }), err); err != nil || !c.Check {
		return err
	}
	for _, b := range f.Breakers {
		if b.State != breaker.Closed {
			return exitError{fmt.Errorf("%s is %v", b.Name, b.State), exitFindings}
		}
	}
	return nil
}

func (c *statusCmd) read(ctx context.Context, store *breaker.Store) (fleet, error) {
	if c.Name == "" {
		return readFleet(ctx, store)
	}
	return readBreaker(ctx, store, c.Name)
}

// watch outlasts a Redis that goes away, since that is when someone is watching.
func (c *statusCmd) watch(ctx context.Context, a *app, store *breaker.Store) error {
	ticks := time.Tick(c.Interval)
	for first := true; ; first = false {
		f, err := c.read(ctx, store)
		switch {
		case ctx.Err() != nil:
			return nil
		case first && f.Breakers == nil:
			return err
		case !a.JSON:
			err = c.drawFrame(a, f, err, store)
		default:
			if err != nil {
				a.fail(err)
			}
			if err = nil; f.Breakers != nil {
				err = writeJSON(a.stdout, f)
			}
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

func (c *statusCmd) drawFrame(a *app, f fleet, readErr error, store *breaker.Store) error {
	p := new(page)
	p.line("%s, every %v", stamp(time.Now()), c.Interval)
	if readErr != nil {
		p.gap()
		p.line("Error: %s", describe(readErr))
	}
	if f.Breakers != nil {
		c.write(p, f, store)
	}

	frame := p.String() + "\n"
	if file, ok := a.stdout.(*os.File); ok && isTerminal(file) {
		// The top matters most, so it must not scroll away.
		lines := slices.Collect(strings.Lines(p.String()))
		if _, height, _ := term.GetSize(int(file.Fd())); height > 2 && len(lines) >= height {
			lines = append(lines[:height-2], "…\n")
		}
		frame = clearScreen + strings.Join(lines, "")
	}
	_, err := fmt.Fprint(a.stdout, frame)
	return err
}

func (c *statusCmd) write(p *page, f fleet, store *breaker.Store) {
	switch {
	case len(f.Breakers) == 0:
		_, prefix := store.Redis()
		p.gap()
		p.line("No breakers under the prefix %q. If the consumers use another, add --prefix.", prefix)
	case c.Name != "":
		writeDetails(p, f.Breakers[0], len(f.Breakers[0].Changes))
	default:
		writeBreakers(p, f.Breakers)
		for _, b := range f.Breakers {
			if b.State != breaker.Closed || b.Order != nil {
				writeDetails(p, b, recentChanges)
			}
		}
	}
	if len(f.Processes) == 0 {
		p.gap()
		p.line("No live processes.")
		return
	}
	writeWorkers(p, f.Processes)
	writeProcesses(p, f.Processes, f.Now)
}

func writeBreakers(p *page, breakers []breakerJSON) {
	rows := [][]string{{"BREAKER", "STATE", "SINCE", "NEXT PROBE", "HELD", "LAST ERROR"}}
	for _, b := range breakers {
		lastError := "-"
		if b.LastError != "" {
			lastError = ago(b.LastErrorAt, b.now) + ": " + shorten(b.LastError, errorColumn)
		}
		rows = append(rows, []string{b.Name, b.stateText(), ago(b.Since, b.now), orDash(b.probeText()), strconv.Itoa(b.Held), lastError})
	}
	p.gap()
	p.table(rows)
}

func writeDetails(p *page, b breakerJSON, changes int) {
	p.gap()
	if b.Since.IsZero() {
		p.line("%s is closed, and has had no message yet", b.Name)
		return
	}
	p.line("%s is %s since %s (%s)", b.Name, b.stateText(), stamp(b.Since), ago(b.Since, b.now))

	var rows [][]string
	add := func(label, format string, args ...any) {
		rows = append(rows, []string{"  " + label, fmt.Sprintf(format, args...)})
	}
	if o := b.Order; o != nil {
		add("Order", "by %s, %s, %s: %s", cmp.Or(o.Author, "someone"), ago(o.At, b.now), b.orderEnd(), cmp.Or(o.Reason, "no reason given"))
	}
	if b.LastError != "" {
		add("Last error", "%s: %s", ago(b.LastErrorAt, b.now), b.LastError)
	}
	if probe := b.probeText(); b.Prober != "" {
		add("Probe", "running on %s", b.Prober)
	} else if probe == probeDue {
		add("Next probe", "due, and waiting for a message to try")
	} else if probe != "" {
		add("Next probe", "%s", probe)
	}
	add("Calls", "%d succeeded, %d failed, %d failed in a row", b.Successes, b.Failures, b.ConsecutiveFailures)
	label := "Changes"
	for _, c := range b.Changes[max(len(b.Changes)-changes, 0):] {
		add(label, "%s  %-9s  %s", stamp(c.At), c.To, c.Reason)
		label = ""
	}
	p.table(rows)
}

func (b breakerJSON) stateText() string {
	switch {
	case b.Order == nil:
		return b.State.String()
	case b.Order.Action == breaker.Bypass:
		return "bypassed"
	}
	return "held open"
}

const probeDue = "due"

func (b breakerJSON) probeText() string {
	switch {
	case b.Prober != "":
		return "running"
	case b.NextProbe.IsZero():
		return ""
	case b.NextProbe.After(b.now):
		return "in " + span(max(b.NextProbe.Sub(b.now), time.Second))
	}
	return probeDue
}

func (b breakerJSON) orderEnd() string {
	if b.Order.Until.IsZero() {
		return "until it is closed"
	}
	return fmt.Sprintf("until %s (in %s)", stamp(b.Order.Until), span(b.Order.Until.Sub(b.now)))
}

// A load is a sum over workers.
type load struct{ workers, slots, running, waiting, held int }

func (l load) plus(w presence.Worker) load {
	return load{l.workers + 1, l.slots + w.Concurrency, l.running + w.Running, l.waiting + w.Waiting, l.held + w.Held}
}

func (l load) cells() []string {
	return []string{fmt.Sprintf("%d/%d", l.running, l.slots), strconv.Itoa(l.waiting), strconv.Itoa(l.held)}
}

func writeWorkers(p *page, processes []presence.Process) {
	loads := make(map[[3]string]load)
	for _, process := range processes {
		for _, w := range process.Workers {
			key := [3]string{w.Queue, cmp.Or(w.Type, "(any)"), orDash(w.Breaker)}
			loads[key] = loads[key].plus(w)
		}
	}
	rows := [][]string{{"QUEUE", "WORKER", "BREAKER", "PROCESSES", "RUNNING", "WAITING", "HELD"}}
	for _, key := range slices.SortedFunc(maps.Keys(loads), func(a, b [3]string) int { return slices.Compare(a[:], b[:]) }) {
		rows = append(rows, slices.Concat(key[:], []string{strconv.Itoa(loads[key].workers)}, loads[key].cells()))
	}
	p.gap()
	p.table(rows)
}

func writeProcesses(p *page, processes []presence.Process, now time.Time) {
	rows := [][]string{{"PROCESS", "STATE", "STARTED", "SEEN", "RUNNING", "WAITING", "HELD", "QUEUES"}}
	for _, process := range processes {
		var total load
		queues := make(map[string]bool)
		for _, w := range process.Workers {
			total, queues[w.Queue] = total.plus(w), true
		}
		rows = append(rows, slices.Concat(
			[]string{processName(process), processState(process), ago(process.StartedAt, now), ago(process.SeenAt, now)},
			total.cells(), []string{strings.Join(slices.Sorted(maps.Keys(queues)), ", ")}))
	}
	p.gap()
	p.table(rows)
}

func processName(p presence.Process) string { return fmt.Sprintf("%s:%d", p.Host, p.PID) }

func processState(p presence.Process) string {
	switch {
	case p.Stopping:
		return "stopping"
	case p.Degraded:
		return "degraded"
	}
	return "ok"
}
