package breaker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Store is where breakers keep their state. It is safe for concurrent use, and needs no closing.
type Store struct {
	remote *remote // nil on a memory store

	mu       sync.Mutex
	circuits map[string]*circuit
}

// NewMemoryStore returns a store for one process. Its breakers of one name share a circuit.
func NewMemoryStore() *Store { return &Store{} }

// NewRedisStore returns a store that is shared by every process with the same Redis and prefix.
// It does no I/O, and never closes the client.
func NewRedisStore(client redis.UniversalClient, opts ...StoreOption) *Store {
	r := &remote{client: client, prefix: "sqsbreaker", timeout: 500 * time.Millisecond, health: newHealth()}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(r)
		}
	}
	return &Store{remote: r}
}

// StoreOption is a setting for [NewRedisStore].
type StoreOption struct{ apply func(*remote) }

// WithPrefix sets the text that starts every key. Default, also if it is empty: "sqsbreaker".
func WithPrefix(prefix string) StoreOption {
	return StoreOption{func(r *remote) {
		if prefix != "" {
			r.prefix = prefix
		}
	}}
}

// WithTimeout sets how long a breaker, or Ping, waits for Redis, whatever the client's own
// timeouts are. Status, List and Apply allow each of their calls four times as long. Default,
// also if d is not positive: 500 ms.
func WithTimeout(d time.Duration) StoreOption {
	return StoreOption{func(r *remote) {
		if d > 0 {
			r.timeout = d
		}
	}}
}

// WithLogger sets where the loss and the return of Redis are logged. Default: the logger of the
// store's first breaker.
func WithLogger(logger *slog.Logger) StoreOption {
	return StoreOption{func(r *remote) { r.health.logger.Store(logger) }}
}

// Ping checks that Redis would serve a breaker, writes included, and leaves no key behind. The
// error wraps [ErrAccessDenied] if Redis refuses the credentials, a command or the certificate. A
// failure marks the store degraded, and a success ends an outage. On a memory store it returns nil.
func (s *Store) Ping(ctx context.Context) error {
	if s.remote == nil {
		return nil
	}
	return s.remote.check(ctx)
}

// Degraded reports whether any breaker is working without Redis, as of the last attempt to reach
// it. It does no I/O.
func (s *Store) Degraded() bool { return s.remote != nil && s.remote.health.degraded.Load() }

// Redis returns the store's client and prefix, for keys that live beside the breakers'. The client
// is nil on a memory store.
func (s *Store) Redis() (client redis.UniversalClient, prefix string) {
	if s.remote == nil {
		return nil, ""
	}
	return s.remote.client, s.remote.prefix
}

var errNoClient = errors.New("breaker: the Store's Redis client is nil")

func (s *Store) validate() error {
	switch {
	case s == nil:
		return errors.New("breaker: Store is nil: use NewRedisStore or NewMemoryStore")
	case s.remote != nil && s.remote.client == nil:
		return errNoClient
	}
	return nil
}

// circuit returns the local circuit of that name, which lives as long as the store.
func (s *Store) circuit(name string) *circuit {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.circuits == nil {
		s.circuits = make(map[string]*circuit)
	}
	if s.circuits[name] == nil {
		s.circuits[name] = newCircuit()
	}
	return s.circuits[name]
}
