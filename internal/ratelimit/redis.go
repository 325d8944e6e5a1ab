package ratelimit

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqsbreaker/sqsbreaker/internal/redisx"
)

// idleExpiry is how long a key outlives the refilling of its bucket.
const idleExpiry = 10 * time.Minute

//go:embed take.lua
var takeSource string

// A sharedBucket is the fleet's bucket, in Redis.
type sharedBucket struct {
	conn   *redisx.Conn
	script *redis.Script
	key    string
}

// take reserves up to want turns, and returns the fleet's running count with them.
// If go-redis repeats the call, turns are wasted, and the limit still holds.
func (b *sharedBucket) take(ctx context.Context, r rate, want int, reach time.Duration) (g grant, taken int64, err error) {
	reply, err := redisx.Call(ctx, b.conn.Timeout, func(ctx context.Context) ([]int64, error) {
		return b.script.Run(ctx, b.conn.Client, []string{b.key},
			strconv.FormatFloat(r.perSecond, 'f', -1, 64), r.burst, want,
			reach.Microseconds(), horizon.Microseconds(), (r.timeFor(r.burst) + idleExpiry).Milliseconds()).Int64Slice()
	})
	if err != nil {
		return grant{}, 0, err
	}
	if len(reply) != 4 {
		return grant{}, 0, fmt.Errorf("a reply of %d values, not 4", len(reply))
	}
	from := bucket{tokens: float64(reply[1]) / 1e9, at: time.Now().Add(time.Duration(reply[2]) * time.Microsecond)}
	return grant{turns: int(reply[0]), from: from, rate: r}, reply[3], nil
}
