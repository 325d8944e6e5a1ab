package consumer

import (
	"math/rand/v2"
	"time"
)

const (
	shortestBackoff = 100 * time.Millisecond
	longestBackoff  = 10 * time.Second
)

// sqsBackoff is the pause after the nth failure in a row of an SQS call.
func sqsBackoff(n int) time.Duration {
	return jitter(doubled(shortestBackoff, longestBackoff, n))
}

// retryDelay is the pause after a message's nth failed attempt, or negative if
// the worker leaves that to the queue.
func retryDelay(first, longest time.Duration, n int) time.Duration {
	switch {
	case first == 0:
		return -1
	case longest <= first:
		return first
	}
	return jitter(doubled(first, longest, n))
}

// doubled is the nth of first, twice that, and so on, up to longest.
func doubled(first, longest time.Duration, n int) time.Duration {
	d := first
	for ; n > 1 && d < longest; n-- {
		d *= 2
	}
	return min(d, longest)
}

// jitter is between half of d and d, so that what failed together does not return together.
func jitter(d time.Duration) time.Duration {
	return d - rand.N(d/2+1)
}
