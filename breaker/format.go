package breaker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

func (r *remote) key(name string) string { return r.Key("breaker", name) }

func (r *remote) keyPattern() string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`).Replace(r.key("")) + "*"
}

// nameOf is the inverse of key. It refuses sub-keys, which are kept for later versions.
func (r *remote) nameOf(key string) (string, bool) {
	name, err := url.QueryUnescape(strings.TrimPrefix(key, r.key("")))
	return name, err == nil && r.key(name) == key && validateName(name) == nil
}

// newSenderID returns "host:pid/random", with no spaces.
func newSenderID() string {
	host, _ := os.Hostname() // only for people to read
	return fmt.Sprintf("%s:%d/%s", url.PathEscape(host), os.Getpid(), rand.Text()[:12])
}

func processOf(sender string) string {
	process, _, _ := strings.Cut(sender, "/")
	return process
}

// hash is version 1 of the fields that Go reads. breaker.lua describes them.
type hash struct {
	Generation   int64  `redis:"generation"`
	Born         int64  `redis:"born"`
	State        string `redis:"state"`
	Since        int64  `redis:"since"`
	NextProbe    int64  `redis:"next_probe"`
	Prober       string `redis:"prober"`
	Lease        int64  `redis:"lease"`
	FailedProbes uint32 `redis:"failed_probes"`
	Streak       int    `redis:"streak"`
	RampFrom     int64  `redis:"ramp_from"`
	RampNext     int64  `redis:"ramp_next"`
	Successes    int64  `redis:"successes"`
	Failures     int64  `redis:"failures"`
	Error        string `redis:"error"`
	ErrorAt      int64  `redis:"error_at"`
	Order        string `redis:"order"`
	OrderAuthor  string `redis:"order_author"`
	OrderReason  string `redis:"order_reason"`
	OrderAt      int64  `redis:"order_at"`
	OrderUntil   int64  `redis:"order_until"`
	Changes      string `redis:"changes"`
}

// decodeReply reads the script's reply. One without fields means that known still holds.
func decodeReply(reply []any, known *record) (v view, granted int, err error) {
	if len(reply) < 3 {
		return view{}, 0, fmt.Errorf("%w: the script replied %v", errUnreadable, reply)
	}
	now, _ := reply[0].(int64)
	grants, _ := reply[1].(int64)
	wait, _ := reply[2].(int64)
	v = view{record: *known, storeTime: time.UnixMicro(now), taken: time.Now()}
	v.setWait(time.Duration(wait) * time.Microsecond)

	if pairs := reply[3:]; len(pairs) > 0 {
		if v.record, err = decodeRecord(pairs); err != nil {
			return view{}, 0, fmt.Errorf("%w: %w", errUnreadable, err)
		}
	}
	return v, int(grants), nil
}

func decodeRecord(pairs []any) (record, error) {
	fields := make(map[string]string, len(pairs)/2)
	for i := 1; i < len(pairs); i += 2 {
		name, _ := pairs[i-1].(string)
		fields[name], _ = pairs[i].(string)
	}
	var h hash
	if err := redis.NewMapStringStringResult(fields, nil).Scan(&h); err != nil {
		return record{}, err
	}

	r := record{
		generation: h.Generation, born: h.Born, since: fromMillis(h.Since), nextProbe: fromMillis(h.NextProbe),
		probing: h.Lease > 0, prober: h.Prober, lease: fromMillis(h.Lease), failedProbes: int(h.FailedProbes),
		streak: h.Streak, rampFrom: fromMillis(h.RampFrom), rampNext: time.UnixMicro(h.RampNext),
		successes: h.Successes, failures: h.Failures, lastError: h.Error, lastErrorAt: fromMillis(h.ErrorAt),
	}
	err := r.state.UnmarshalText([]byte(h.State))
	if h.Order != "" {
		o := Order{Author: h.OrderAuthor, Reason: h.OrderReason, For: time.Duration(max(h.OrderUntil-h.OrderAt, 0)) * time.Millisecond}
		err = errors.Join(err, o.Action.UnmarshalText([]byte(h.Order)))
		r.order = o.given(fromMillis(h.OrderAt))
	}
	for line := range strings.Lines(h.Changes) {
		// The history decides nothing, so a damaged line is no reason to give up on the key.
		if t, ok := decodeTransition(strings.TrimSuffix(line, "\n")); ok {
			r.changes = append(r.changes, t)
		}
	}
	return r, err
}

func decodeTransition(line string) (t transition, ok bool) {
	parts := strings.SplitN(line, " ", 6)
	if len(parts) != 6 {
		return t, false
	}
	generation, badGeneration := strconv.ParseInt(parts[0], 10, 64)
	at, badTime := strconv.ParseInt(parts[1], 10, 64)
	t.generation, t.At, t.by, t.Reason = generation, fromMillis(at), strings.TrimPrefix(parts[4], "-"), parts[5]
	return t, errors.Join(badGeneration, badTime, t.From.UnmarshalText([]byte(parts[2])), t.To.UnmarshalText([]byte(parts[3]))) == nil
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
