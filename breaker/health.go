package breaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

const (
	checkEvery       = time.Second // while Redis is away, and only on demand
	reportsPerMinute = 5           // of a flapping Redis
)

// health is what a store knows of its Redis. Once a call has failed, no other is sent until a
// check has passed, so a dead or hung Redis costs one timeout and not one for each message.
type health struct {
	degraded atomic.Bool
	logger   func() *slog.Logger

	// guard rations the checks. It allows one straight after a first failure, so that a hiccup
	// costs nothing, and after a second it allows one each checkEvery.
	guard *gobreaker.TwoStepCircuitBreaker[struct{}]

	mu         sync.Mutex
	failedKey  string          // set while Redis is away. Checks use it: on a Cluster, one master may be down
	unreadable map[string]bool // keys that fail on a working Redis
	checked    chan struct{}   // closed when the running check ends; nil if none runs
	checkBegan time.Time

	reporting    sync.Mutex // keeps the log in order, and guards what follows
	reported     bool       // the log's last word is "degraded"
	reports      int
	reportsSince time.Time
}

func newHealth(logger func() *slog.Logger) *health {
	return &health{
		logger:     logger,
		unreadable: make(map[string]bool),
		guard: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Interval:    10 * checkEvery,
			Timeout:     checkEvery,
			ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.TotalFailures >= 2 },
		}),
	}
}

var errAway = errors.New("waiting for Redis to return")

// guarded makes a repeatable call on a key, unless Redis is known to be away.
func (r *remote) guarded(key string, call func() error) error {
	for range 2 {
		if !r.reachable() {
			break
		}
		err := call()
		r.health.noteCall(key, err)
		if !isOutage(err) {
			return err
		}
	}
	return errAway
}

func isOutage(err error) bool { return err != nil && !errors.Is(err, errUnreadable) }

// reachable reports whether Redis is worth calling. During an outage it starts a check if one is
// due, and waits just long enough for a healthy server to pass it.
func (r *remote) reachable() bool {
	h := r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failedKey == "" {
		return true
	}
	if h.checked == nil {
		done, err := h.guard.Allow()
		if err != nil {
			return false
		}
		h.checked, h.checkBegan = make(chan struct{}), time.Now()
		go func() {
			done(r.check(context.Background()))
			h.mu.Lock()
			defer h.mu.Unlock()
			close(h.checked)
			h.checked = nil
		}()
	}

	if checked, patience := h.checked, r.Timeout/5-time.Since(h.checkBegan); patience > 0 {
		h.mu.Unlock()
		select {
		case <-checked:
		case <-time.After(patience):
		}
		h.mu.Lock()
	}
	return h.failedKey == ""
}

func (r *remote) check(ctx context.Context) error {
	h := r.health
	h.mu.Lock()
	key := cmp.Or(h.failedKey, r.Prefix+":ping")
	h.mu.Unlock()

	_, err := r.eval(ctx, r.Timeout, key, "check")
	if !isOutage(err) {
		h.update(nil, func() { h.failedKey = "" })
		return nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		h.noteCall(key, err)
	}
	return fmt.Errorf("breaker: checking Redis: %w", err)
}

func (h *health) noteCall(key string, err error) {
	if err == nil && !h.degraded.Load() {
		return
	}
	h.update(err, func() {
		switch {
		case err == nil:
			delete(h.unreadable, key)
		case !isOutage(err):
			h.unreadable[key] = true
		case h.failedKey == "":
			h.failedKey = key
			if done, refused := h.guard.Allow(); refused == nil {
				done(err)
			}
		}
	}, "key", key)
}

// update makes a change, and logs if it degrades or restores the store.
func (h *health) update(cause error, change func(), attrs ...any) {
	h.reporting.Lock()
	defer h.reporting.Unlock()
	h.mu.Lock()
	change()
	degraded := h.failedKey != "" || len(h.unreadable) > 0
	h.degraded.Store(degraded)
	h.mu.Unlock()

	logger := h.logger()
	switch {
	case h.reported && !degraded:
		h.reported = false
		logger.Info("breaker store is restored: state is shared through Redis again")
	case !h.reported && degraded && cause != nil:
		if time.Since(h.reportsSince) >= time.Minute {
			h.reports, h.reportsSince = 0, time.Now()
		}
		if h.reports < reportsPerMinute {
			h.reports++
			h.reported = true
			logger.Warn("breaker store is degraded: state is not shared through Redis", append(attrs, "error", cause)...)
		}
	}
}
