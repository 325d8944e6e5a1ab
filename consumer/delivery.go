package consumer

import (
	"bytes"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

// A stage is where a delivery is on its way through the process.
type stage uint8

const (
	absent   stage = iota // not yet accepted, or forgotten
	behind                // after another message of its FIFO group
	pausing               // a FIFO head, until its next attempt
	queued                // in a line
	filling               // in a batch that is not yet complete
	batched               // in a complete batch, waiting for a slot
	running               // in a slot
	settling              // being deleted, released or copied
	stageCount
)

func (s stage) waits() bool { return s >= behind && s <= batched }

// An amount is a number of messages and their size.
type amount struct{ count, bytes int }

func (a amount) plus(b amount) amount  { return amount{a.count + b.count, a.bytes + b.bytes} }
func (a amount) minus(b amount) amount { return amount{a.count - b.count, a.bytes - b.bytes} }

// A delivery is one receive of one message.
type delivery struct {
	raw types.Message
	// origin is what a copy would carry. Its Attempts are the runs so far.
	origin       sqsx.Origin
	receiveCount int
	size         int
	poll         *poll // that brought it

	worker  *worker // nil if it cannot be handled, and then
	defect  error   // says why
	key     string
	preview *Message // for Batch.Complete

	stage    stage
	index    int // in queue.deliveries
	group    *group
	line     *line     // while queued
	batch    *batch    // while filling or batched
	job      *job      // while running
	resumeAt time.Time // while pausing

	lease      lease
	settlement settlement
	// busy is set while an SQS call has the delivery or is about to. Only one may,
	// so a heartbeat never lands after a delete or over a retry delay.
	busy       bool
	uncopyable bool
}

// accept takes charge of what a poll brought.
func (q *queue) accept(deliveries []*delivery) {
	for _, d := range deliveries {
		d.index = len(q.deliveries)
		q.deliveries = append(q.deliveries, d)
		q.sweepBy(d.lease.renewAt)
		if q.ref.FIFO() {
			q.joinGroup(d)
		}
	}
	// Only now, since what happens to a FIFO head depends on its tail.
	for _, d := range deliveries {
		if d.group != nil {
			q.promote(d)
		} else {
			q.enqueue(d)
		}
	}
}

// moveTo takes d out of whatever holds it, and counts it in its next stage.
func (q *queue) moveTo(d *delivery, next stage) {
	if d.line != nil {
		d.line.remove(d)
	}
	if d.batch != nil {
		d.worker.batcher.remove(d)
	}
	d.job = nil

	one := amount{1, d.size}
	q.stages[d.stage] = q.stages[d.stage].minus(one)
	q.stages[next] = q.stages[next].plus(one)
	if w := d.worker; w != nil {
		w.stages[d.stage]--
		w.stages[next]++
	}
	d.stage = next
}

// forget ends the process's charge of d.
func (q *queue) forget(d *delivery) {
	q.moveTo(d, absent)
	end := len(q.deliveries) - 1
	last := q.deliveries[end]
	q.deliveries[d.index], last.index = last, d.index
	q.deliveries[end] = nil
	q.deliveries = q.deliveries[:end]
	if d.group != nil {
		q.leaveGroup(d)
	}
}

// onLastReceive reports whether SQS would dead-letter d rather than deliver it again.
func (q *queue) onLastReceive(d *delivery) bool {
	return q.setUp.MaxReceiveCount > 0 && d.receiveCount >= q.setUp.MaxReceiveCount
}

// pastRedrivePolicy reports whether d has had as many runs as the policy allows receives.
func (q *queue) pastRedrivePolicy(d *delivery) bool {
	return q.setUp.MaxReceiveCount > 0 && d.origin.Attempts >= q.setUp.MaxReceiveCount
}

// message builds the user's view of d, which shares no memory with it.
func (q *queue) message(d *delivery) *Message {
	m := &Message{
		ID:               d.origin.ID,
		Queue:            q.ref.Name,
		Type:             d.origin.Type,
		Body:             []byte(aws.ToString(d.raw.Body)),
		GroupID:          d.groupID(),
		TraceHeader:      d.raw.Attributes["AWSTraceHeader"],
		SentAt:           d.origin.Sent(),
		Attempt:          d.origin.Attempts + 1,
		ReceiveCount:     d.receiveCount,
		DeadLetterReason: d.origin.Reason,
	}
	for name, a := range d.raw.MessageAttributes {
		if name == sqsx.OriginAttribute {
			continue
		}
		if m.Attributes == nil {
			m.Attributes = make(map[string]Attribute, len(d.raw.MessageAttributes))
		}
		m.Attributes[name] = Attribute{DataType: aws.ToString(a.DataType), Value: aws.ToString(a.StringValue), Binary: bytes.Clone(a.BinaryValue)}
	}
	if q.UnwrapSNS {
		unwrapSNS(m)
	}
	return m
}

func (d *delivery) groupID() string { return d.raw.Attributes["MessageGroupId"] }
