package fleet

import (
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/presence"
)

// A Breaker is a [breaker.Status], and how many messages the fleet holds for it.
type Breaker struct {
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
	Order               *Order        `json:"order,omitempty"`
	Changes             []Change      `json:"changes"`

	Now time.Time `json:"-"` // on the clock of the other times
}

// An Order is a breaker's standing order.
type Order struct {
	Action breaker.Action `json:"action"`
	Author string         `json:"author"`
	Reason string         `json:"reason"`
	At     time.Time      `json:"at"`
	Until  time.Time      `json:"until,omitzero"`
}

// A Change is one step in a breaker's history.
type Change struct {
	At     time.Time     `json:"at"`
	From   breaker.State `json:"from"`
	To     breaker.State `json:"to"`
	Reason string        `json:"reason"`
}

// Describe joins a status with what processes report of that breaker.
func Describe(s breaker.Status, processes []presence.Process) Breaker {
	b := Breaker{
		Name: s.Name, State: s.State, Since: s.Since, LastError: s.LastError, LastErrorAt: s.LastErrorAt,
		NextProbe: s.NextProbe, Prober: s.Prober, ConsecutiveFailures: s.ConsecutiveFailures,
		Successes: s.Successes, Failures: s.Failures, Changes: []Change{}, Now: s.Now,
	}
	if o := s.Order; o != nil {
		b.Order = &Order{o.Action, o.Author, o.Reason, o.At, o.Until}
	}
	for _, c := range s.Changes {
		b.Changes = append(b.Changes, Change{c.At, c.From, c.To, c.Reason})
	}
	for _, p := range processes {
		for _, w := range p.Workers {
			if w.Breaker == s.Name {
				b.Held += w.Held
			}
		}
	}
	return b
}
