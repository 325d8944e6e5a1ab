package ratelimit

import (
	"math"
	"time"
)

// horizon is how far ahead a turn can be reserved. A cancelled wait wastes its
// turn, so this bounds what even a whole fleet can waste by stopping.
const horizon = time.Second

// A rate is how fast a bucket fills, and how much it holds.
type rate struct{ perSecond, burst float64 }

// timeFor is how long the bucket takes to gain tokens. It is capped, since the
// time for a tiny rate would overflow.
func (r rate) timeFor(tokens float64) time.Duration {
	const year = 365 * 24 * time.Hour
	return time.Duration(min(max(tokens, 0)/r.perSecond*float64(time.Second), float64(year)))
}

// A bucket holds tokens as of a time, which is in the future while turns are
// reserved. take.lua keeps the same bucket in Redis.
type bucket struct {
	tokens float64
	at     time.Time
}

// A grant is the answer to a request for turns, with the bucket that they came from.
type grant struct {
	turns int
	from  bucket
	rate  rate
}

// take reserves up to want turns that are no further off than reach.
func (b *bucket) take(now time.Time, r rate, want int, reach time.Duration) grant {
	if b.at.Before(now) {
		b.tokens += now.Sub(b.at).Seconds() * r.perSecond
		b.at = now
	}
	b.tokens = min(b.tokens, r.burst)
	within := math.Floor(b.tokens + now.Add(reach).Sub(b.at).Seconds()*r.perSecond)
	g := grant{turns: int(max(0, min(float64(want), within))), from: *b, rate: r}
	*b = g.left()
	return g
}

// turn is the time of the nth turn, counted from 1.
func (g grant) turn(n int) time.Time {
	return g.from.at.Add(g.rate.timeFor(float64(n) - g.from.tokens))
}

// left is the bucket once the granted turns are taken from it.
func (g grant) left() bucket {
	return bucket{tokens: max(0, g.from.tokens-float64(g.turns)), at: g.turn(g.turns)}
}
