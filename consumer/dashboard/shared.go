package dashboard

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	readTimeout = 8 * time.Second
	// A slow reading, such as a scan of a large Redis, is kept this many times as long as it took.
	restFactor = 3
)

// shared is a reading that all viewers share. Whoever finds it stale takes a new
// one, on the goroutine of their request, and the others wait for that.
type shared[T any] struct {
	interval time.Duration
	read     func(context.Context) T
	expired  atomic.Bool

	turn    chan struct{} // a lock that a request can stop waiting for; it guards the rest
	value   T
	staleAt time.Time
}

func newShared[T any](interval time.Duration, read func(context.Context) T) *shared[T] {
	return &shared[T]{interval: interval, read: read, turn: make(chan struct{}, 1)}
}

func (s *shared[T]) get(ctx context.Context) (value T, err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if start := time.Now(); s.expired.Swap(false) || !start.Before(s.staleAt) {
		// Others wait for this reading, so it outlives a viewer who leaves.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		s.value = s.read(ctx)
		s.staleAt = time.Now().Add(max(s.interval, restFactor*time.Since(start)))
	}
	return s.value, nil
}

// expire makes the next viewer take a new reading.
func (s *shared[T]) expire() { s.expired.Store(true) }

func (s *shared[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	value, err := s.get(r.Context())
	if err != nil {
		http.Error(w, "The request ended before the reading was taken.", http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, value)
}
