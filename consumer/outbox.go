package consumer

import (
	"context"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	// linger is how long a call waits to fill up.
	linger = 50 * time.Millisecond
	// fifoLinger is shorter, since a group's next message waits for the delete.
	fifoLinger = 5 * time.Millisecond
)

// An outbox gathers settling deliveries into batch calls of one kind.
type outbox struct {
	queue   *queue
	send    func([]*delivery)
	url     string // where copies go
	waiting []*delivery
	bytes   int // of the copies
	since   time.Time
}

func (q *queue) newOutbox(send func([]*delivery)) *outbox {
	box := &outbox{queue: q, send: send}
	q.outboxes = append(q.outboxes, box)
	return box
}

func (q *queue) newCopyBox(url string) *outbox {
	for _, box := range q.outboxes {
		if box.url == url {
			return box
		}
	}
	box := q.newOutbox(func(deliveries []*delivery) { q.sendCopies(url, deliveries) })
	box.url = url
	return box
}

func (b *outbox) add(d *delivery) {
	if entry := d.settlement.copy; entry != nil {
		size := sqsx.Size(aws.ToString(entry.MessageBody), entry.MessageAttributes)
		if b.bytes+size > sqsx.MaxBytes {
			b.flush()
		}
		b.bytes += size
	}
	if len(b.waiting) == 0 {
		b.waiting, b.since = make([]*delivery, 0, sqsx.MaxBatch), b.queue.now
	}
	d.busy = true
	if b.waiting = append(b.waiting, d); len(b.waiting) == sqsx.MaxBatch {
		b.flush()
	}
}

func (b *outbox) flush() {
	if len(b.waiting) > 0 {
		b.send(b.waiting)
		b.waiting, b.bytes = nil, 0
	}
}

// flush sends the calls that have waited long enough to fill.
func (q *queue) flush() {
	wait := linger
	if q.ref.FIFO() {
		wait = fifoLinger
	}
	nothingCanJoin := q.stages[running].count == 0 && (q.ref.FIFO() || q.stop.begun())
	for _, box := range q.outboxes {
		if len(box.waiting) > 0 && (nothingCanJoin || q.reached(box.since.Add(wait))) {
			box.flush()
		}
	}
}

func (q *queue) sendDeletes(deliveries []*delivery) {
	input := &sqs.DeleteMessageBatchInput{QueueUrl: &q.setUp.URL, Entries: make([]types.DeleteMessageBatchRequestEntry, len(deliveries))}
	for i, d := range deliveries {
		input.Entries[i] = types.DeleteMessageBatchRequestEntry{Id: entryID(i), ReceiptHandle: d.raw.ReceiptHandle}
	}
	q.callBatch("DeleteMessageBatch", deliveries, callTimeout, func(ctx context.Context, results entryResults) error {
		out, err := q.client.DeleteMessageBatch(ctx, input, callOptions)
		if err != nil {
			return err
		}
		for _, entry := range out.Successful {
			results.set(entry.Id, nil)
		}
		results.fail(out.Failed)
		return nil
	}, func(i int, err error) { q.deleted(deliveries[i], err) })
}

func (q *queue) sendReleases(deliveries []*delivery) {
	delays := make([]time.Duration, len(deliveries))
	for i, d := range deliveries {
		delays[i] = min(d.settlement.returnAt.Sub(q.now), d.lease.allowed(q.now))
	}
	q.changeVisibility(deliveries, delays, callTimeout, func(i int, err error) { q.released(deliveries[i], err) })
}

func (q *queue) changeVisibility(deliveries []*delivery, lengths []time.Duration, timeout time.Duration, then func(int, error)) {
	input := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &q.setUp.URL}
	for i, d := range deliveries {
		input.Entries = append(input.Entries, types.ChangeMessageVisibilityBatchRequestEntry{
			Id: entryID(i), ReceiptHandle: d.raw.ReceiptHandle, VisibilityTimeout: sqsx.Seconds(lengths[i]),
		})
	}
	q.callBatch("ChangeMessageVisibilityBatch", deliveries, timeout, func(ctx context.Context, results entryResults) error {
		out, err := q.client.ChangeMessageVisibilityBatch(ctx, input, callOptions)
		if err != nil {
			return err
		}
		for _, entry := range out.Successful {
			results.set(entry.Id, nil)
		}
		results.fail(out.Failed)
		return nil
	}, then)
}

func (q *queue) sendCopies(url string, deliveries []*delivery) {
	input := &sqs.SendMessageBatchInput{QueueUrl: &url}
	for i, d := range deliveries {
		entry := *d.settlement.copy
		entry.Id = entryID(i)
		input.Entries = append(input.Entries, entry)
	}
	q.callBatch("SendMessageBatch", deliveries, callTimeout, func(ctx context.Context, results entryResults) error {
		out, err := q.client.SendMessageBatch(ctx, input, callOptions)
		if err != nil {
			return err
		}
		for _, entry := range out.Successful {
			results.set(entry.Id, nil)
			// The original is about to be deleted, so the copy must be whole.
			if i, ok := results.position(entry.Id); ok && !matches(input.Entries[i].MessageBody, entry.MD5OfMessageBody) {
				results[i] = errUnconfirmed
			}
		}
		results.fail(out.Failed)
		return nil
	}, func(i int, err error) { q.copied(deliveries[i], err) })
}

// entryID is a position, since one receive can hold the same message twice.
func entryID(i int) *string { return aws.String(strconv.Itoa(i)) }
