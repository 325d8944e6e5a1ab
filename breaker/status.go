package breaker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Status is what whoever is on call needs to know about a breaker. Its times are on the store's
// clock, so compare them with Now.
type Status struct {
	_ [0]func()

	Name  string
	State State     // in effect: Open under HoldOpen, Closed under Bypass
	Since time.Time // when it last closed, or ceased to be closed: probes do not restart it
	Now   time.Time

	LastError   string
	LastErrorAt time.Time

	NextProbe time.Time // when a probe is or became due; zero if none is planned
	Prober    string    // "host:pid" of the process that is probing, if one is

	ConsecutiveFailures int
	Successes, Failures int64 // running totals, late outcomes included

	Order   *Order   // the standing order, if any
	Changes []Change // the last 20, oldest first
}

// Status returns the state of the named breaker, or [ErrNotFound] if it has never been used or has
// expired. It writes nothing.
func (s *Store) Status(ctx context.Context, name string) (Status, error) {
	if err := validateName(name); err != nil {
		return Status{}, err
	}
	v, err := s.read(ctx, name)
	if err != nil {
		return Status{}, fmt.Errorf("breaker %q: %w", name, err)
	}
	return v.status(name), nil
}

// List returns the status of every breaker, sorted by name. If some keys hold what this version
// cannot read, it returns the rest, with an error that names them.
func (s *Store) List(ctx context.Context) ([]Status, error) {
	names, err := s.names(ctx)
	if err != nil {
		return nil, fmt.Errorf("breaker: listing: %w", err)
	}
	slices.Sort(names)
	names = slices.Compact(names) // SCAN may repeat a key

	statuses, unreadable := make([]Status, len(names)), make([]error, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, name := range names {
		group.Go(func() (err error) {
			statuses[i], err = s.Status(ctx, name)
			if errors.Is(err, errUnreadable) {
				unreadable[i] = err
			} else if !errors.Is(err, ErrNotFound) {
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(statuses, func(s Status) bool { return s.Name == "" }), errors.Join(unreadable...)
}

func (s *Store) names(ctx context.Context) ([]string, error) {
	if s.remote != nil {
		return s.remote.names(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.circuits)), nil
}

func (s *Store) read(ctx context.Context, name string) (view, error) {
	if s.remote != nil {
		return s.remote.status(ctx, name)
	}
	if c := s.find(name); c != nil {
		if v, used := c.read(); used {
			return v, nil
		}
	}
	return view{}, ErrNotFound
}

func (s *Store) find(name string) *circuit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.circuits[name]
}

func (v *view) status(name string) Status {
	s := Status{
		Name: name, State: v.effective(), Since: v.since, Now: v.storeTime,
		LastError: v.lastError, LastErrorAt: v.lastErrorAt,
		ConsecutiveFailures: v.streak, Successes: v.successes, Failures: v.failures,
	}
	switch {
	case v.order != nil:
		s.Order = new(*v.order)
	case v.probing:
		s.Prober = processOf(v.prober)
	case v.state == HalfOpen:
		s.NextProbe = v.storeTime
	case v.state == Open:
		s.NextProbe = v.nextProbe
	}
	for _, t := range v.changes {
		t.Name = name
		s.Changes = append(s.Changes, t.Change)
	}
	return s
}
