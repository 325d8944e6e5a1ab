package consumer

import (
	"context"
	"crypto/rand"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	// maxPolls is shared among the queues that have a backlog. It is enough to
	// fill a few cores from across a region; more would only take memory.
	maxPolls = 64
	// pollSlack is how long after its wait a poll counts as hung. Nothing else
	// ends one: SQS would go on serving it, and hide what it found.
	pollSlack = 10 * time.Second
	// pollReply is how long after its wait a poll is normally back.
	pollReply = 500 * time.Millisecond
	// failuresUntilUnready lets a passing error go by without a change of health.
	failuresUntilUnready = 3
)

// A poller decides how many polls a queue has under way.
type poller struct {
	underWay  []*poll       // oldest first
	requested int           // messages that those asked for
	width     int           // how many may be under way: it grows while they come back full
	hungry    *atomic.Int32 // the consumer's queues whose width is above 1
	unheard   []*poll       // FIFO polls that failed, and may have taken messages

	// Moving averages.
	roundTrip time.Duration // of a poll that did not have to wait
	yield     float64       // the share of messages that can run when they arrive
	size      float64       // of a message

	failures    int // in a row
	pausedUntil time.Time
}

// A poll is one request for messages.
type poll struct {
	size      int
	attemptID string // lets a repeat of a FIFO poll get the same messages
	startedAt time.Time
}

// poll starts the polls that the workers' demand calls for.
func (q *queue) poll() {
	p := &q.poller
	width := min(p.width, max(maxPolls/int(max(p.hungry.Load(), 1)), 1))
	if len(p.underWay) >= width || !q.reached(p.pausedUntil) {
		return
	}
	want := q.demand()
	for len(p.underWay) < width {
		size := want.nextPoll(p.requested)
		if size == 0 {
			return
		}
		q.startPoll(size)
	}
}

func (q *queue) startPoll(size int) {
	p := &q.poller
	next := &poll{size: size}
	if len(p.unheard) > 0 {
		next, p.unheard = p.unheard[0], p.unheard[1:]
	} else if q.ref.FIFO() {
		next.attemptID = rand.Text()
	}
	next.startedAt = q.now
	p.underWay = append(p.underWay, next)
	p.requested += next.size
	q.vitals.pollingSince.set(p.underWay[0].startedAt)

	q.callers.do(func() {
		deliveries, err := q.receive(next)
		q.post(func() { q.polled(next, deliveries, err) })
	})
}

// receive carries out a poll, and routes what it brings. It runs as a task.
func (q *queue) receive(p *poll) ([]*delivery, error) {
	input := &sqs.ReceiveMessageInput{
		QueueUrl:              &q.setUp.URL,
		MaxNumberOfMessages:   int32(p.size),
		WaitTimeSeconds:       sqsx.Seconds(q.PollWait),
		VisibilityTimeout:     sqsx.Seconds(q.leaseTime), // so that a change to the queue cannot shorten a lease
		MessageAttributeNames: []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{
			types.MessageSystemAttributeNameApproximateReceiveCount,
			types.MessageSystemAttributeNameSentTimestamp,
			types.MessageSystemAttributeNameMessageGroupId,
			types.MessageSystemAttributeNameAWSTraceHeader,
		},
	}
	if p.attemptID != "" {
		input.ReceiveRequestAttemptId = &p.attemptID
	}
	var messages []types.Message
	err := q.call("ReceiveMessage", q.PollWait+pollSlack, func(ctx context.Context) (int, error) {
		out, err := q.client.ReceiveMessage(ctx, input, callOptions)
		if err == nil {
			messages = out.Messages
		}
		return len(messages), err
	})

	grantedAt := time.Now()
	if grantedAt.Sub(p.startedAt) > q.PollWait+pollReply {
		// The reply lay unread, as in a paused process, and may be as old as the poll.
		grantedAt = p.startedAt
	}
	granted := newLease(p.startedAt, grantedAt, q.leaseTime)
	deliveries := make([]*delivery, len(messages))
	for i, raw := range messages {
		deliveries[i] = q.route(raw)
		deliveries[i].poll, deliveries[i].lease = p, granted
	}
	return deliveries, err
}

func (q *queue) polled(done *poll, deliveries []*delivery, err error) {
	p := &q.poller
	p.underWay = slices.DeleteFunc(p.underWay, func(other *poll) bool { return other == done })
	p.requested -= done.size
	if len(p.underWay) > 0 {
		q.vitals.pollingSince.set(p.underWay[0].startedAt)
	} else {
		q.vitals.pollingSince.clear()
	}
	if err != nil {
		q.pollFailed(done, err)
		return
	}
	if p.failures >= failuresUntilUnready {
		q.log.logger.Info("polling works again")
		q.vitals.pollError.Store(nil)
	}
	p.failures = 0

	q.accept(deliveries)
	var runnable, bytes int
	for _, d := range deliveries {
		bytes += d.size
		if d.line != nil && d.line.state == flowing {
			runnable++
		}
	}
	p.learn(done.size, amount{len(deliveries), bytes}, runnable, q.now.Sub(done.startedAt))
	for _, w := range q.workers {
		q.recheckIfStale(w.line)
	}
}

func (q *queue) pollFailed(failed *poll, err error) {
	p := &q.poller
	p.setWidth(1)
	// Polls that fail together count once.
	if !failed.startedAt.Before(p.pausedUntil) {
		p.failures++
		p.pausedUntil = q.now.Add(sqsBackoff(p.failures))
	}
	if p.failures >= failuresUntilUnready {
		q.vitals.pollError.Store(&err)
	}
	if failed.attemptID != "" {
		p.unheard = append(p.unheard, failed)
	}
	q.log.warn("cannot receive messages; will keep trying", nil, "error", advise(err, "sqs:ReceiveMessage"))
}

// learn updates the poller from a poll that asked for some messages and got others.
func (p *poller) learn(asked int, got amount, runnable int, took time.Duration) {
	switch {
	case got.count == 0:
		p.setWidth(1)
		return
	case got.count == asked:
		p.setWidth(min(2*p.width, maxPolls))
		// A poll that waited for its messages says little of the network.
		p.roundTrip = blend(p.roundTrip, min(took, 2*p.roundTrip+50*time.Millisecond), 8)
	case 2*got.count <= asked:
		p.setWidth(max(p.width/2, 1))
	}
	p.yield += (float64(runnable)/float64(got.count) - p.yield) / 4
	// Large messages are believed at once, and small ones slowly.
	size := float64(got.bytes) / float64(got.count)
	p.size = max(size, blend(p.size, size, 8))
}

func (p *poller) setWidth(width int) {
	switch {
	case p.width == 1 && width > 1:
		p.hungry.Add(1)
	case p.width > 1 && width == 1:
		p.hungry.Add(-1)
	}
	p.width = width
}

// blend moves an average one nth of the way to a sample. The first sample sets it.
func blend[N time.Duration | float64](average, sample, n N) N {
	if average == 0 {
		return sample
	}
	return average + (sample-average)/n
}
