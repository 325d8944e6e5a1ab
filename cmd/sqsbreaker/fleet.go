package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/presence"
)

// A fleet is the JSON of the status command.
type fleet struct {
	Now       time.Time          `json:"now"`
	Breakers  []breakerJSON      `json:"breakers"`
	Processes []presence.Process `json:"processes"`
}

type breakerJSON struct {
	Name                string        `json:"name"`
	State               breaker.State `json:"state"`
	Since               time.Time     `json:"since,omitzero"`
	LastError           string        `json:"last_error,omitempty"`
	LastErrorAt         time.Time     `json:"last_error_at,omitzero"`
	NextProbe           time.Time     `json:"next_probe,omitzero"`
	Prober              string        `json:"prober,omitempty"`
	ConsecutiveFailures int           `json:"consecutive_failures"`
	Successes           int64         `json:"successes"`
	Failures            int64         `json:"failures"`
	Held                int           `json:"held"`
	Order               *orderJSON    `json:"order,omitempty"`
	Changes             []changeJSON  `json:"changes"`

	now time.Time
}

type orderJSON struct {
	Action breaker.Action `json:"action"`
	Author string         `json:"author"`
	Reason string         `json:"reason"`
	At     time.Time      `json:"at"`
	Until  time.Time      `json:"until,omitzero"`
}

type changeJSON struct {
	At     time.Time     `json:"at"`
	From   breaker.State `json:"from"`
	To     breaker.State `json:"to"`
	Reason string        `json:"reason"`
}

func newBreakerJSON(s breaker.Status, processes []presence.Process) breakerJSON {
	b := breakerJSON{
		Name: s.Name, State: s.State, Since: s.Since, LastError: s.LastError, LastErrorAt: s.LastErrorAt,
		NextProbe: s.NextProbe, Prober: s.Prober, ConsecutiveFailures: s.ConsecutiveFailures,
		Successes: s.Successes, Failures: s.Failures, Changes: []changeJSON{}, now: s.Now,
	}
	if o := s.Order; o != nil {
		b.Order = &orderJSON{o.Action, o.Author, o.Reason, o.At, o.Until}
	}
	for _, c := range s.Changes {
		b.Changes = append(b.Changes, changeJSON{c.At, c.From, c.To, c.Reason})
	}
	for _, p := range usersOf(s.Name, processes) {
		for _, w := range p.Workers {
			b.Held += w.Held
		}
	}
	return b
}

// readFleet reads every breaker and process. What it could read is returned with an error too.
func readFleet(ctx context.Context, store *breaker.Store) (fleet, error) {
	statuses, listErr := store.List(ctx)
	if listErr != nil && len(statuses) == 0 {
		return fleet{}, listErr
	}
	processes, err := listProcesses(ctx, store)

	// A breaker has no key until its first message, yet it can be given orders.
	known := map[string]bool{"": true}
	for _, s := range statuses {
		known[s.Name] = true
	}
	for _, p := range processes {
		for _, w := range p.Workers {
			if !known[w.Breaker] && listErr == nil {
				known[w.Breaker] = true
				statuses = append(statuses, breaker.Status{Name: w.Breaker})
			}
		}
	}
	slices.SortFunc(statuses, func(a, b breaker.Status) int { return strings.Compare(a.Name, b.Name) })
	return newFleet(statuses, processes), cmp.Or(listErr, err)
}

// readBreaker reads one breaker, and the processes that use it.
func readBreaker(ctx context.Context, store *breaker.Store, name string) (fleet, error) {
	status, err := store.Status(ctx, name)
	unused := errors.Is(err, breaker.ErrNotFound)
	if err != nil && !unused {
		return fleet{}, err
	}
	processes, err := listProcesses(ctx, store)
	if err != nil {
		return fleet{}, err
	}
	if processes = usersOf(name, processes); unused && len(processes) == 0 {
		return fleet{}, noSuchBreaker(ctx, store, name)
	}
	status.Name = name
	return newFleet([]breaker.Status{status}, processes), nil
}

func newFleet(statuses []breaker.Status, processes []presence.Process) fleet {
	f := fleet{Breakers: []breakerJSON{}, Processes: append([]presence.Process{}, processes...)}
	for _, s := range statuses {
		f.Breakers = append(f.Breakers, newBreakerJSON(s, processes))
		f.Now = cmp.Or(f.Now, s.Now)
	}
	f.Now = cmp.Or(f.Now, time.Now())
	return f
}

func listProcesses(ctx context.Context, store *breaker.Store) ([]presence.Process, error) {
	client, prefix := store.Redis()
	return presence.List(ctx, client, prefix)
}

// usersOf narrows processes, and their workers, to those behind one breaker.
func usersOf(name string, processes []presence.Process) (users []presence.Process) {
	for _, p := range processes {
		p.Workers = slices.DeleteFunc(slices.Clone(p.Workers), func(w presence.Worker) bool { return w.Breaker != name })
		if len(p.Workers) > 0 {
			users = append(users, p)
		}
	}
	return users
}

func noSuchBreaker(ctx context.Context, store *breaker.Store, name string) error {
	all, _ := readFleet(ctx, store) // only for the advice
	var names []string
	for _, b := range all.Breakers {
		names = append(names, b.Name)
	}
	advice := `"sqsbreaker status" lists them`
	if near := nearest(name, names); len(near) > 0 {
		advice = "did you mean " + strings.Join(near, " or ") + "?"
	} else if len(names) == 0 {
		_, prefix := store.Redis()
		advice = fmt.Sprintf("there is none at all under the prefix %q, so check --redis and --prefix", prefix)
	}
	return exitError{fmt.Errorf("no breaker is named %q; %s", name, advice), exitNotFound}
}

// nearest quotes the few names that typed may be a part or a misspelling of.
func nearest(typed string, names []string) []string {
	const most = 5
	typed = strings.ToLower(typed)
	distances := make(map[string]int)
	var near []string
	for _, name := range names {
		lower := strings.ToLower(name)
		distances[name] = levenshtein.ComputeDistance(typed, lower)
		if distances[name] <= max(2, len(typed)/4) || strings.Contains(lower, typed) {
			near = append(near, name)
		}
	}
	slices.SortStableFunc(near, func(a, b string) int { return distances[a] - distances[b] })
	near = near[:min(len(near), most)]
	for i, name := range near {
		near[i] = strconv.Quote(name)
	}
	return near
}
