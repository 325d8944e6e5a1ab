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
	"github.com/sqsbreaker/sqsbreaker/internal/fleet"
	"github.com/sqsbreaker/sqsbreaker/internal/presence"
	"github.com/sqsbreaker/sqsbreaker/internal/redisx"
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
	Check    bool          `xor:"mode" help:"Exit with 3 unless every breaker shown is closed, and with 4 if there is none."`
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
	return checkClosed(f.Breakers)
}

func checkClosed(breakers []fleet.Breaker) error {
	// A monitor that looks at the wrong Redis must not report health for ever.
	if len(breakers) == 0 {
		return exitError{errors.New("there are no breakers to check; is this the fleet's --redis and --prefix?"), exitNotFound}
	}
	for _, b := range breakers {
		if b.State != breaker.Closed {
			return exitError{fmt.Errorf("%s is %v", b.Name, b.State), exitFindings}
		}
	}
	return nil
}

func (c *statusCmd) read(ctx context.Context, store *breaker.Store) (fleet.Reading, error) {
	if c.Name == "" {
		return fleet.Read(ctx, store)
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

func (c *statusCmd) drawFrame(a *app, f fleet.Reading, readErr error, store *breaker.Store) error {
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

func (c *statusCmd) write(p *page, f fleet.Reading, store *breaker.Store) {
	switch {
	case len(f.Breakers) == 0:
		p.gap()
		p.line("No breakers under the prefix %q. If the consumers use another, add --prefix.", redisx.Of(store).Prefix)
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
	switch {
	case f.Processes == nil: // the error says why
	case len(f.Processes) == 0:
		p.gap()
		p.line("No live processes.")
	default:
		writeWorkers(p, f.Processes)
		writeProcesses(p, f.Processes, f.Now)
	}
}

func writeBreakers(p *page, breakers []fleet.Breaker) {
	rows := [][]string{{"BREAKER", "STATE", "SINCE", "NEXT PROBE", "HELD", "LAST ERROR"}}
	for _, b := range breakers {
		lastError := "-"
		if b.LastError != "" {
			lastError = ago(b.LastErrorAt, b.Now) + ": " + shorten(b.LastError, errorColumn)
		}
		rows = append(rows, []string{b.Name, stateText(b), ago(b.Since, b.Now), orDash(probeText(b)), strconv.Itoa(b.Held), lastError})
	}
	p.gap()
	p.table(rows)
}

func writeDetails(p *page, b fleet.Breaker, changes int) {
	p.gap()
	if b.Since.IsZero() {
		p.line("%s is closed, and has had no message yet", b.Name)
		return
	}
	p.line("%s is %s since %s (%s)", b.Name, stateText(b), stamp(b.Since), ago(b.Since, b.Now))

	var rows [][]string
	add := func(label, format string, args ...any) {
		rows = append(rows, []string{"  " + label, fmt.Sprintf(format, args...)})
	}
	if o := b.Order; o != nil {
		add("Order", "by %s, %s, %s: %s", cmp.Or(o.Author, "someone"), ago(o.At, b.Now), orderEnd(b), cmp.Or(o.Reason, "no reason given"))
	}
	if b.LastError != "" {
		add("Last error", "%s: %s", ago(b.LastErrorAt, b.Now), b.LastError)
	}
	if probe := probeText(b); b.Prober != "" {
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

func stateText(b fleet.Breaker) string {
	switch {
	case b.Order == nil:
		return b.State.String()
	case b.Order.Action == breaker.Bypass:
		return "bypassed"
	}
	return "held open"
}

const probeDue = "due"

func probeText(b fleet.Breaker) string {
	switch {
	case b.Prober != "":
		return "running"
	case b.NextProbe.IsZero():
		return ""
	case b.NextProbe.After(b.Now):
		return "in " + span(max(b.NextProbe.Sub(b.Now), time.Second))
	}
	return probeDue
}

func orderEnd(b fleet.Breaker) string {
	if b.Order.Until.IsZero() {
		return "until it is closed"
	}
	return fmt.Sprintf("until %s (in %s)", stamp(b.Order.Until), span(b.Order.Until.Sub(b.Now)))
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
