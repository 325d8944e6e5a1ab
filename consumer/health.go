package consumer

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

// stuckAfter is how long past its own limit something must take to count as stuck.
const stuckAfter = 30 * time.Second

// Health is how a consumer is doing. An open breaker changes none of it.
type Health struct {
	// Live is false if a poller is stuck, which only a restart will cure.
	Live bool `json:"live"`
	// Ready is true from a successful start until the stop, while SQS answers polls.
	Ready bool `json:"ready"`
	// Degraded is true while a breaker or a rate limit works per process, because
	// Redis is away or its key cannot be used.
	Degraded bool `json:"degraded"`
	// Problems says in words what is wrong.
	Problems []string `json:"problems,omitempty"`

	_ [0]func()
}

// Health does no I/O, and may be called at any time.
func (c *Consumer) Health() Health {
	h := Health{Live: true, Ready: true}
	unready := func(problem string) {
		h.Ready = false
		h.Problems = append(h.Problems, problem)
	}
	if intake := c.intake.Load(); intake == nil {
		unready("not started")
	} else if (*intake).Err() != nil {
		unready("stopping")
	}
	for _, q := range c.queues {
		if q.vitals.busySince.olderThan(stuckAfter) || q.vitals.pollingSince.olderThan(q.PollWait+pollSlack+stuckAfter) {
			h.Live = false
			unready(fmt.Sprintf("queue %s: the poller is stuck", q.ref.Name))
		}
		if err := q.vitals.pollError.Load(); err != nil {
			// Only the code: the endpoint may be public, and the rest is in the log.
			unready(fmt.Sprintf("queue %s: polls fail: %s", q.ref.Name, orUnreachable(sqsx.Code(*err))))
		}
	}
	degradations := c.degradations()
	h.Degraded, h.Problems = len(degradations) > 0, append(h.Problems, degradations...)
	return h
}

func (c *Consumer) degraded() bool { return len(c.degradations()) > 0 }

// degradations says what is not shared through Redis.
func (c *Consumer) degradations() (problems []string) {
	if store := c.config.Store; store != nil && store.Degraded() {
		problems = append(problems, "degraded: Redis is away, so breakers work per process")
	}
	for _, name := range slices.Sorted(maps.Keys(c.limiters)) {
		if c.limiters[name].Degraded() {
			problems = append(problems, fmt.Sprintf("degraded: rate limit %q cannot use Redis, so it works per process", name))
		}
	}
	return problems
}

func orUnreachable(code string) string {
	if code == "" {
		return "no answer from SQS"
	}
	return code
}

// LivenessHandler answers with [Health] as JSON: status 200 if it is Live, else 503.
func (c *Consumer) LivenessHandler() http.Handler {
	return c.healthHandler(func(h Health) bool { return h.Live })
}

// ReadinessHandler answers with [Health] as JSON: status 200 if it is Ready, else 503.
func (c *Consumer) ReadinessHandler() http.Handler {
	return c.healthHandler(func(h Health) bool { return h.Ready })
}

func (c *Consumer) healthHandler(passes func(Health) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		health := c.Health()
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		if !passes(health) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(health) // it fails only if the caller has gone
	})
}

// vitals is the part of a queue's state that other goroutines may read.
type vitals struct {
	busySince    sharedTime // since when its goroutine has not been waiting
	pollingSince sharedTime // when the oldest poll under way began
	pollError    atomic.Pointer[error]
	loads        atomic.Pointer[[]load] // by worker
}

// A sharedTime is a time, or none, that is safe for concurrent use.
type sharedTime struct{ at atomic.Pointer[time.Time] }

func (s *sharedTime) set(t time.Time) { s.at.Store(&t) }
func (s *sharedTime) clear()          { s.at.Store(nil) }

func (s *sharedTime) olderThan(d time.Duration) bool {
	at := s.at.Load()
	return at != nil && time.Since(*at) > d
}
