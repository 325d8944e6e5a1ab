package consumer

import (
	"hash/crc32"
	"slices"
	"time"
)

// A batcher gathers one worker's messages by key.
type batcher struct {
	byKey    map[string]*batch
	filling  []*batch // oldest first
	complete []*batch // waiting for a slot

	// The checksums of the keys that were handed back in one Timeout.
	turnedAway      map[uint32]int // to their place in line
	turnedAwayUntil time.Time
}

// maxTurnedAway bounds that record. Later keys share the last place.
const maxTurnedAway = 100_000

type batch struct {
	key      string
	members  []*delivery
	deadline time.Time
}

// dispatchBatches moves w's line into batches, and starts those that are complete.
func (q *queue) dispatchBatches(w *worker) {
	b := &w.batcher
	for len(b.filling) > 0 && !q.now.Before(b.filling[0].deadline) {
		q.seal(w, b.filling[0])
	}
	for _, d := range slices.Clone(w.line.waiting) {
		q.gather(w, d)
	}
	if len(b.filling) > 0 {
		q.wakeBy(b.filling[0].deadline)
	}
	if len(w.line.waiting) > 0 && len(b.filling) < w.Batch.MaxKeys {
		q.wakeBy(q.now) // a later message completed a batch, and made room for these
	}
	for w.freeSlots() > 0 && len(b.complete) > 0 {
		q.startJob(w, slices.Clone(b.complete[0].members), nil)
	}
}

// gather adds d to the batch for its key. If there is no room for another key it
// hands d back, and failing that, leaves it in line.
func (q *queue) gather(w *worker, d *delivery) {
	b := &w.batcher
	into := b.byKey[d.key]
	if into == nil {
		if len(b.filling) >= w.Batch.MaxKeys {
			q.requeue(d, b.turnAway(d.key, w.Batch, q.now))
			return
		}
		into = &batch{key: d.key, deadline: q.now.Add(w.Batch.Timeout)}
		b.byKey[d.key] = into
		b.filling = append(b.filling, into)
	}
	// On FIFO, the messages after d come along for as long as they belong here too.
	for _, m := range append([]*delivery{d}, d.tail()...) {
		if m.worker != w || m.key != d.key {
			return
		}
		q.moveTo(m, filling)
		m.batch = into
		into.members = append(into.members, m)
		if len(into.members) == w.Batch.Size || q.saysComplete(w, into) {
			q.seal(w, into)
			return
		}
	}
}

// turnAway says when there should be room for key. Keys are spread MaxKeys to a
// Timeout: if all came back at once, a backlog would be copied again in every round.
func (b *batcher) turnAway(key string, limits *Batch, now time.Time) time.Duration {
	if !now.Before(b.turnedAwayUntil) {
		b.turnedAway, b.turnedAwayUntil = map[uint32]int{}, now.Add(limits.Timeout)
	}
	sum := crc32.ChecksumIEEE([]byte(key))
	place, seen := b.turnedAway[sum]
	if !seen {
		if place = len(b.turnedAway); place < maxTurnedAway {
			b.turnedAway[sum] = place
		}
	}
	return b.filling[0].deadline.Sub(now) + time.Duration(place/limits.MaxKeys)*limits.Timeout
}

func (q *queue) saysComplete(w *worker, b *batch) (complete bool) {
	if w.Batch.Complete == nil {
		return false
	}
	messages := make([]*Message, len(b.members))
	for i, d := range b.members {
		messages[i] = d.preview
	}
	err := catch(func() error {
		complete = w.Batch.Complete(messages)
		return nil
	})
	if err != nil {
		q.log.error("Batch.Complete panicked, so the batch goes at its size or timeout", w, "error", err)
	}
	return complete
}

// seal closes a batch to new messages.
func (q *queue) seal(w *worker, sealed *batch) {
	w.batcher.drop(sealed)
	w.batcher.complete = append(w.batcher.complete, sealed)
	for _, d := range sealed.members {
		d.batch = nil // or moveTo would take it out
		q.moveTo(d, batched)
		d.batch = sealed
	}
}

func (b *batcher) remove(d *delivery) {
	from := d.batch
	d.batch = nil
	if from.members[0] == d { // the usual case, and cheap
		from.members = from.members[1:]
	} else {
		from.members = slices.DeleteFunc(from.members, func(m *delivery) bool { return m == d })
	}
	if len(from.members) == 0 {
		b.drop(from)
	}
}

func (b *batcher) drop(gone *batch) {
	isGone := func(other *batch) bool { return other == gone }
	if b.byKey[gone.key] == gone {
		delete(b.byKey, gone.key)
		b.filling = slices.DeleteFunc(b.filling, isGone)
	} else {
		b.complete = slices.DeleteFunc(b.complete, isGone)
	}
}

// members are the messages of all batches, oldest first.
func (b *batcher) members() []*delivery {
	var all []*delivery
	for _, each := range slices.Concat(b.complete, b.filling) {
		all = append(all, each.members...)
	}
	return all
}

// demand is how many messages it takes to fill the open batches, and to have
// enough batches for so many runs.
func (b *batcher) demand(runs, size int) int {
	if len(b.complete) > runs {
		return 0
	}
	messages := max(runs-len(b.complete), len(b.filling)) * size
	for _, open := range b.filling {
		messages -= len(open.members)
	}
	return messages
}
