package dashboard

import (
	"context"
	"slices"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/presence"
)

const fleetInterval = time.Second

// fleet is one reading of the store.
type fleet struct {
	Now         time.Time          `json:"now"`    // on the store's clock, if there is a breaker to tell it
	Shared      bool               `json:"shared"` // false on a memory store, which lists no processes
	AllowOrders bool               `json:"allow_orders"`
	Breakers    []breakerStatus    `json:"breakers"`  // nil if they could not be read
	Processes   []presence.Process `json:"processes"` // likewise
	Problem     string             `json:"problem,omitempty"`
}

type breakerStatus struct {
	Name        string        `json:"name"`
	State       breaker.State `json:"state"`
	Since       time.Time     `json:"since,omitzero"`
	LastError   string        `json:"last_error,omitempty"`
	LastErrorAt time.Time     `json:"last_error_at,omitzero"`
	NextProbe   time.Time     `json:"next_probe,omitzero"`
	Prober      string        `json:"prober,omitempty"`
	Streak      int           `json:"consecutive_failures"`
	Successes   int64         `json:"successes"`
	Failures    int64         `json:"failures"`
	Order       *order        `json:"order,omitempty"`
	Changes     []change      `json:"changes,omitempty"`
}

type order struct {
	Action breaker.Action `json:"action"`
	Author string         `json:"author"`
	Reason string         `json:"reason"`
	Until  time.Time      `json:"until,omitzero"`
}

type change struct {
	From   breaker.State `json:"from"`
	To     breaker.State `json:"to"`
	At     time.Time     `json:"at"`
	Reason string        `json:"reason"`
}

func (d *dashboard) readFleet(ctx context.Context) fleet {
	client, prefix := d.store.Redis()
	statuses, err := d.store.List(ctx)
	f := fleet{Now: time.Now(), Shared: client != nil, AllowOrders: d.allowOrders}
	if err != nil {
		f.Problem = err.Error()
		if len(statuses) == 0 {
			return f
		}
	}

	f.Breakers, f.Processes = []breakerStatus{}, []presence.Process{}
	for _, s := range statuses {
		f.Now = s.Now
		f.Breakers = append(f.Breakers, describeBreaker(s))
	}
	if f.Shared {
		if f.Processes, err = presence.List(ctx, client, prefix); err != nil {
			f.Problem = err.Error()
		}
	}
	f.addIdleBreakers()
	return f
}

// addIdleBreakers adds those that processes name but have not called, and that so have no key yet.
func (f *fleet) addIdleBreakers() {
	if f.Problem != "" {
		return // a breaker may be missing because it could not be read
	}
	seen := map[string]bool{"": true}
	for _, b := range f.Breakers {
		seen[b.Name] = true
	}
	for _, p := range f.Processes {
		for _, w := range p.Workers {
			if !seen[w.Breaker] {
				seen[w.Breaker] = true
				f.Breakers = append(f.Breakers, breakerStatus{Name: w.Breaker})
			}
		}
	}
}

func (f *fleet) has(name string) bool {
	return slices.ContainsFunc(f.Breakers, func(b breakerStatus) bool { return b.Name == name })
}

func describeBreaker(s breaker.Status) breakerStatus {
	b := breakerStatus{
		Name: s.Name, State: s.State, Since: s.Since,
		LastError: s.LastError, LastErrorAt: s.LastErrorAt,
		NextProbe: s.NextProbe, Prober: s.Prober,
		Streak: s.ConsecutiveFailures, Successes: s.Successes, Failures: s.Failures,
	}
	if o := s.Order; o != nil {
		b.Order = &order{Action: o.Action, Author: o.Author, Reason: o.Reason, Until: o.Until}
	}
	for _, c := range s.Changes {
		b.Changes = append(b.Changes, change{From: c.From, To: c.To, At: c.At, Reason: c.Reason})
	}
	return b
}
