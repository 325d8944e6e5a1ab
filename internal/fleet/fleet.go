// Package fleet reads a store's breakers and live processes, for the CLI and the
// dashboard. Its JSON is that of "sqsbreaker status", described in docs/cli.md.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/presence"
	"github.com/sqsbreaker/sqsbreaker/internal/redisx"
)

// A Reading is a fleet at one moment.
type Reading struct {
	Now       time.Time          `json:"now"`       // on the store's clock, if there is a breaker to tell it
	Breakers  []Breaker          `json:"breakers"`  // by name; nil if they could not be read
	Processes []presence.Process `json:"processes"` // nil if they could not be read
}

// Read reads every breaker and process. With an error, it still returns what it could read.
func Read(ctx context.Context, store *breaker.Store) (Reading, error) {
	statuses, listErr := store.List(ctx)
	if listErr != nil && len(statuses) == 0 {
		return Reading{Now: time.Now()}, listErr
	}
	processes, err := listProcesses(ctx, store)
	if listErr == nil { // or else a breaker that could not be read would pass for an unused one
		statuses = withUnused(statuses, processes)
	}
	return newReading(statuses, processes), cmp.Or(listErr, err)
}

// ReadOne is like [Read] for one breaker and the processes that use it, and does not scan Redis.
// The error is [breaker.ErrNotFound] if the name is neither stored nor used by a live process.
func ReadOne(ctx context.Context, store *breaker.Store, name string) (Reading, error) {
	status, statusErr := store.Status(ctx, name)
	if statusErr != nil && !errors.Is(statusErr, breaker.ErrNotFound) {
		return Reading{}, statusErr
	}
	processes, err := listProcesses(ctx, store)
	if err == nil {
		processes = usersOf(name, processes)
	}
	if statusErr != nil && len(processes) == 0 {
		return Reading{}, cmp.Or(err, statusErr)
	}
	status.Name = name
	return newReading([]breaker.Status{status}, processes), err
}

func newReading(statuses []breaker.Status, processes []presence.Process) Reading {
	r := Reading{Breakers: []Breaker{}, Processes: processes}
	for _, s := range statuses {
		r.Breakers = append(r.Breakers, Describe(s, processes))
		r.Now = cmp.Or(r.Now, s.Now)
	}
	r.Now = cmp.Or(r.Now, time.Now())
	return r
}

func listProcesses(ctx context.Context, store *breaker.Store) ([]presence.Process, error) {
	conn := redisx.Of(store)
	if conn == nil {
		return []presence.Process{}, nil // a memory store lists none
	}
	return presence.List(ctx, conn)
}

// withUnused adds the breakers that processes name but have not called. They have
// no key yet, but can be given orders.
func withUnused(statuses []breaker.Status, processes []presence.Process) []breaker.Status {
	known := map[string]bool{"": true}
	for _, s := range statuses {
		known[s.Name] = true
	}
	for _, p := range processes {
		for _, w := range p.Workers {
			if !known[w.Breaker] {
				known[w.Breaker] = true
				statuses = append(statuses, breaker.Status{Name: w.Breaker})
			}
		}
	}
	slices.SortFunc(statuses, func(a, b breaker.Status) int { return cmp.Compare(a.Name, b.Name) })
	return statuses
}

// usersOf narrows processes, and their workers, to those behind one breaker.
func usersOf(name string, processes []presence.Process) []presence.Process {
	users := []presence.Process{}
	for _, p := range processes {
		p.Workers = slices.DeleteFunc(slices.Clone(p.Workers), func(w presence.Worker) bool { return w.Breaker != name })
		if len(p.Workers) > 0 {
			users = append(users, p)
		}
	}
	return users
}
