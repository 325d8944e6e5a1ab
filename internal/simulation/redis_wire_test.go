package simulation_test

import (
	"context"
	"net"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	redisLatency     = ms         // one way, at most
	redisReadTimeout = 3 * second // go-redis ignores a context's deadline on reads
)

var errRefused = &net.OpError{Op: "dial", Net: "memory", Err: syscall.ECONNREFUSED}

// A redisWire is one process's Redis client. It adds latency and faults, and looks
// at a breaker whenever a call may have changed it.
type redisWire struct {
	redis.UniversalClient
	p *process
}

func (wire redisWire) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	return wire.script(ctx, keys[0], args, func(ctx context.Context) *redis.Cmd { return wire.UniversalClient.EvalSha(ctx, sha, keys, args...) })
}

func (wire redisWire) Eval(ctx context.Context, source string, keys []string, args ...any) *redis.Cmd {
	return wire.script(ctx, keys[0], args, func(ctx context.Context) *redis.Cmd { return wire.UniversalClient.Eval(ctx, source, keys, args...) })
}

func (wire redisWire) script(ctx context.Context, key string, args []any, send func(context.Context) *redis.Cmd) *redis.Cmd {
	p, w := wire.p, wire.p.world
	fault, there, back := wire.begin(key, args[0] == "sync")
	if fault == hung {
		time.Sleep(redisReadTimeout)
		return redis.NewCmdResult(nil, context.DeadlineExceeded)
	}
	time.Sleep(there)
	if fault == broken {
		return redis.NewCmdResult(nil, errRefused)
	}

	var reply *redis.Cmd
	ctx = context.WithoutCancel(ctx)
	w.locked(func() {
		if reply = send(ctx); fault == repeated {
			reply = send(ctx)
		}
		w.observeInRedis(key, reply)
	})
	time.Sleep(back)
	select {
	case <-p.dead:
		fault = replyLost
	default:
	}
	if fault == replyLost {
		return redis.NewCmdResult(nil, errReset)
	}
	return reply
}

func (wire redisWire) begin(key string, byBreaker bool) (f fault, there, back time.Duration) {
	p, w, d := wire.p, wire.p.world, wire.p.redisDice
	w.mu.Lock()
	defer w.mu.Unlock()
	there, back = d.between(redisLatency/4, redisLatency), d.between(redisLatency/4, redisLatency)
	if p.crashed() {
		return broken, there, back
	}
	p.redisCalls++
	switch f = pickFault(w.redisStorms, p, d, ""); f {
	case "", repeated:
		p.awaySince = never
		return f, there, back
	case slowRequest:
		there, p.awaySince = there+d.between(0, second), never
	case slowReply:
		back, p.awaySince = back+d.between(0, second), never
	default:
		if byBreaker {
			p.awaySince = min(p.awaySince, w.now())
		}
	}
	w.note(nil, "%v calls Redis for %s: %s", p, key, f)
	lasts := there + back
	if f == hung {
		lasts = second / 2 // the store's timeout
	}
	p.redisFaults = append(p.redisFaults, span{w.now(), w.now() + lasts})
	return f, there, back
}

func (w *world) circuitOf(key string) *circuit {
	escaped, _ := strings.CutPrefix(key, "sqsbreaker:breaker:")
	for _, c := range w.circuits {
		if escaped == url.QueryEscape(c.Name) {
			return c
		}
	}
	return nil
}
