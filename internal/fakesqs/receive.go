package fakesqs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

const (
	maxWaitSeconds       = 20
	maxVisibilitySeconds = 12 * 60 * 60
)

type wireMessage struct {
	MessageID              string `json:"MessageId"`
	ReceiptHandle          string
	Body                   string
	MD5OfBody              string
	Attributes             map[string]string `json:",omitempty"`
	MessageAttributes      attributes        `json:",omitempty"`
	MD5OfMessageAttributes string            `json:",omitempty"`
}

func (s *Server) receive(in *input, fault Fault) (output, *refusal) {
	p := &poll{limit: cmp.Or(in.MaxNumberOfMessages, 1), attemptID: in.ReceiveRequestAttemptID, duplicate: fault.Duplicate}
	if r := cmp.Or(
		outside("MaxNumberOfMessages", &p.limit, 1, maxBatchEntries),
		outside("WaitTimeSeconds", in.WaitTimeSeconds, 0, maxWaitSeconds),
		outside("VisibilityTimeout", in.VisibilityTimeout, 0, maxVisibilitySeconds),
		checkToken("ReceiveRequestAttemptId", p.attemptID),
	); r != nil {
		return output{}, r
	}

	var queue *Queue
	var wait time.Duration
	if r := s.update(in.queueName(), func(q *Queue, now time.Time) *refusal {
		queue, wait = q, secondsOr(in.WaitTimeSeconds, q.settings.wait)
		p.visibility = secondsOr(in.VisibilityTimeout, q.settings.visibility)
		if wait == 0 && !q.fifo && q.counts[inFlight] >= maxInFlight {
			return refuse("OverLimit", "The queue has %d messages in flight.", maxInFlight)
		}
		if p.deliveries = q.take(p, now); len(p.deliveries) == 0 && wait > 0 {
			p.answered, p.waiting = make(chan struct{}), q.polls.PushBack(p)
		}
		return nil
	}); r != nil {
		return output{}, r
	}
	if p.answered != nil {
		queue.await(p, wait)
	}

	systemNames := slices.Concat(in.MessageSystemAttributeNames, in.AttributeNames)
	out := output{Messages: make([]wireMessage, len(p.deliveries))}
	for i, d := range p.deliveries {
		selected := d.attributes.matching(in.MessageAttributeNames)
		out.Messages[i] = wireMessage{
			MessageID:              d.id,
			ReceiptHandle:          receipt{d.sequence, d.receives}.String(),
			Body:                   d.body,
			MD5OfBody:              md5Hex([]byte(d.body)),
			Attributes:             only(systemNames, d.systemAttributes(queue.fifo)),
			MessageAttributes:      selected,
			MD5OfMessageAttributes: selected.md5(),
		}
	}
	if fault.CorruptMD5 && len(out.Messages) > 0 {
		out.Messages[0].MD5OfBody = md5Hex(nil)
	}
	return out, p.refusal
}

func (d delivery) systemAttributes(fifo bool) map[string]string {
	all := map[string]string{
		"SenderId":                         account,
		"SentTimestamp":                    strconv.FormatInt(d.sentAt.UnixMilli(), 10),
		"ApproximateFirstReceiveTimestamp": strconv.FormatInt(d.firstReceivedAt.UnixMilli(), 10),
		"ApproximateReceiveCount":          strconv.Itoa(d.receives),
	}
	if d.groupID != "" {
		all["MessageGroupId"] = d.groupID
	}
	if fifo {
		all["MessageDeduplicationId"] = d.deduplicationID
		all["SequenceNumber"] = sequenceNumber(d.sequence)
	}
	if d.traceHeader != "" {
		all[traceHeader] = d.traceHeader
	}
	if d.source != nil {
		all["DeadLetterQueueSourceArn"] = d.source.ARN()
	}
	return all
}

// only reduces all to the attributes that were asked for.
func only(names []string, all map[string]string) map[string]string {
	if !slices.Contains(names, "All") {
		maps.DeleteFunc(all, func(name, _ string) bool { return !slices.Contains(names, name) })
	}
	return all
}

// sequenceNumber has 20 digits as on AWS, where it does not fit an int64.
func sequenceNumber(sequence uint64) string { return fmt.Sprintf("188%017d", sequence) }

func secondsOr(seconds *int, fallback time.Duration) time.Duration {
	if seconds == nil {
		return fallback
	}
	return time.Duration(*seconds) * time.Second
}
