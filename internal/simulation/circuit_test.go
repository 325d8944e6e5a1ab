package simulation_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

// A circuit is a breaker, and what its store has said of it.
type circuit struct {
	breaker.Config
	nested bool // handlers call it, not the consumer

	orders    []givenOrder
	changes   []change
	statuses  []status
	signature [3]string // of its key, when it was last looked at
}

type givenOrder struct {
	at instant
	breaker.Order
}

type change struct {
	at       instant
	from, to breaker.State
}

type status struct {
	at, changedAt instant
	breaker.Status
}

func (c *circuit) String() string {
	if c == nil {
		return "none"
	}
	return c.Name
}

// observeInRedis looks at the breaker of a key if a script's reply hints at a change.
func (w *world) observeInRedis(key string, reply *redis.Cmd) {
	c := w.circuitOf(key)
	fields, _ := reply.Slice()
	if c == nil || len(fields) <= 3 {
		return
	}
	var signature [3]string
	for i, name := range []any{"state", "generation", "next_probe"} {
		signature[i], _ = fields[slices.Index(fields, name)+1].(string)
	}
	if signature != c.signature {
		c.signature = signature
		w.observe(c)
	}
}

// observeInMemory looks at a worker's breaker, which has no wire to watch.
func (w *world) observeInMemory(worker *worker) {
	if !w.onRedis && worker.circuit != nil {
		w.observe(worker.circuit)
	}
}

func (w *world) observe(c *circuit) {
	now, err := w.operator.Status(context.Background(), c.Name)
	if err != nil {
		if !errors.Is(err, breaker.ErrNotFound) {
			w.t.Error(err)
		}
		return
	}
	var recent []change
	for _, each := range now.Changes {
		recent = append(recent, change{each.At.Sub(w.began), each.From, each.To})
	}
	// The news is what follows the longest overlap with what is known.
	known := min(len(recent), len(c.changes))
	for !slices.Equal(recent[:known], c.changes[len(c.changes)-known:]) {
		known--
	}
	for _, each := range now.Changes[known:] {
		w.note(nil, "breaker %v is %v since %s: %s", c, each.To, stamp(each.At.Sub(w.began)), each.Reason)
	}
	var changedAt instant
	if len(recent) > 0 {
		changedAt = recent[len(recent)-1].at
	}
	now.Changes = nil
	c.changes, c.statuses = append(c.changes, recent[known:]...), append(c.statuses, status{w.now(), changedAt, now})
}

// was reports whether the breaker was in that state at any time in s.
func (c *circuit) was(state breaker.State, s span) bool {
	current, since := breaker.Closed, -never
	for _, next := range c.changes {
		if current == state && s.overlaps(span{since, next.at}) {
			return true
		}
		current, since = next.to, next.at
	}
	return current == state && since <= s.to
}

func (c *circuit) ordered(s span) bool {
	return slices.ContainsFunc(c.orders, func(o givenOrder) bool { return s.overlaps(span{o.at, o.at}) })
}

// underOrder reports whether an order was given or stood at any time in s.
func (c *circuit) underOrder(s span) bool {
	for _, o := range c.orders {
		end := o.at + o.For
		if o.For == 0 && (o.Action == breaker.HoldOpen || o.Action == breaker.Bypass) {
			end = never
			for _, later := range c.orders {
				if later.at > o.at && later.Action == breaker.CloseNow {
					end = min(end, later.at)
				}
			}
		}
		if s.overlaps(span{o.at - ms, end + ms}) {
			return true
		}
	}
	return false
}

func (c *circuit) longestOpen() time.Duration { return max(c.ResetTimeout, c.MaxResetTimeout) }

// jobsOf lists the jobs that c admitted, in the order that they began.
func jobsOf(c *circuit, jobs []*job) []*job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.worker.circuit != c })
}
