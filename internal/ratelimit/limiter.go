// Package ratelimit spaces out calls across a fleet, with a token bucket in Redis.
// While Redis is away, each process keeps to its recent share of the limit.
package ratelimit

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqsbreaker/sqsbreaker/internal/redisx"
)

const (
	// After a failure Redis is left alone, for a time that doubles between these.
	minRest = time.Second
	maxRest = 10 * time.Second

	// unlimited caps the rate and the burst, to keep the arithmetic finite.
	unlimited = 1_000_000_000

	// staleAfter drops a turn whose waiter left. Used late, it would crowd the next.
	staleAfter = 100 * time.Millisecond
)

// A Limiter hands out turns. It is safe for concurrent use.
type Limiter struct {
	limit  rate
	shared *sharedBucket // nil without Redis
	log    *slog.Logger

	degraded atomic.Bool

	// Waiters queue for the desk. The one that holds it reserves turns for all
	// of them in one call, and owns the fields below.
	queued atomic.Int64
	desk   chan struct{}

	turns     []time.Time // reserved, and not yet handed out
	local     bucket
	share     share
	rest      time.Duration // zero while Redis answers
	restUntil time.Time
}

// New returns a limiter of perSecond calls, which must be positive. Limiters with
// the same prefix and name share a quota. With a nil conn, the quota is this
// Limiter's alone. New does no I/O.
func New(conn *redisx.Conn, name string, perSecond float64, burst int, log *slog.Logger) *Limiter {
	limit := rate{perSecond: min(perSecond, unlimited), burst: float64(min(max(burst, 1), unlimited))}
	l := &Limiter{
		limit: limit,
		log:   log.With("rate_limit", name),
		desk:  make(chan struct{}, 1),
		local: bucket{tokens: limit.burst},
	}
	if conn != nil {
		l.shared = &sharedBucket{conn: conn, script: redis.NewScript(takeSource), key: conn.Key("rate", name)}
	}
	return l
}

// Wait blocks until it is the caller's turn. Its only error is that of ctx.
func (l *Limiter) Wait(ctx context.Context) error {
	turn, err := l.reserve(ctx)
	if err != nil {
		return err
	}
	return sleep(ctx, time.Until(turn))
}

// Degraded reports whether the last attempt to use Redis failed, so that the limit is local.
func (l *Limiter) Degraded() bool { return l.degraded.Load() }

// Recheck lets a degraded limiter that nobody waits on see Redis return. It takes no turn.
func (l *Limiter) Recheck(ctx context.Context) {
	if !l.Degraded() {
		return
	}
	select {
	case l.desk <- struct{}{}:
		_, _ = l.take(ctx, 0, 0) // its only error is that of ctx
		<-l.desk
	default: // the waiter at the desk will see it
	}
}

func (l *Limiter) reserve(ctx context.Context) (time.Time, error) {
	l.queued.Add(1)
	select {
	case l.desk <- struct{}{}:
	case <-ctx.Done():
		l.queued.Add(-1)
		return time.Time{}, ctx.Err()
	}
	defer func() {
		l.queued.Add(-1)
		<-l.desk
	}()

	for len(l.turns) > 0 && time.Since(l.turns[0]) > staleAfter {
		l.turns = l.turns[1:]
	}
	// Only a process that was refused may reach to the horizon. Otherwise a busy
	// one would take each turn the moment it came within reach, and starve the rest.
	for reach := horizon / 2; len(l.turns) == 0; reach = horizon {
		g, err := l.take(ctx, int(l.queued.Load()), reach)
		if err != nil {
			return time.Time{}, err
		}
		for n := range g.turns {
			l.turns = append(l.turns, g.turn(n+1))
		}
		if g.turns == 0 {
			// Ask again once a turn is within reach. Jitter gives every process
			// its chance, and the cap notices that Redis is back.
			pause := min(max(time.Until(g.turn(1))-horizon, 0), maxRest)
			if err := sleep(ctx, pause+rand.N(horizon/2)); err != nil {
				return time.Time{}, err
			}
		}
	}
	turn := l.turns[0]
	l.turns = l.turns[1:]
	return turn, nil
}

// take asks Redis for turns or, while Redis is away, the local bucket.
func (l *Limiter) take(ctx context.Context, want int, reach time.Duration) (grant, error) {
	if err := ctx.Err(); err != nil {
		return grant{}, err
	}
	if l.shared != nil && !time.Now().Before(l.restUntil) {
		g, taken, err := l.shared.take(ctx, l.limit, want, reach)
		if err == nil {
			l.answered(g, taken)
			return g, nil
		}
		if ctx.Err() != nil {
			return grant{}, ctx.Err()
		}
		l.failed(err)
	}
	return l.local.take(time.Now(), l.share.of(l.limit), want, reach), nil
}

func (l *Limiter) answered(g grant, taken int64) {
	if l.rest > 0 {
		l.log.Info("rate limit is shared through Redis again")
		// What the others took while this process was cut off says nothing of its share.
		l.rest, l.share.taken = 0, 0
		l.degraded.Store(false)
	}
	l.share.observe(l.limit, g.turns, taken)
	l.local = g.left() // so that losing Redis does not grant a fresh burst
}

func (l *Limiter) failed(err error) {
	if l.rest == 0 {
		l.log.Warn("rate limit cannot use Redis; this process keeps to its share",
			"per_second", l.share.of(l.limit).perSecond, "error", err)
	}
	l.degraded.Store(true)
	l.rest = min(max(2*l.rest, minRest), maxRest)
	l.restUntil = time.Now().Add(l.rest)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
