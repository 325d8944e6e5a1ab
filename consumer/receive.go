package consumer

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

var errDamaged = errors.New("the body does not match its MD5")

// route makes a delivery of a received message, and finds its worker. It calls
// the user's functions, so it runs in the poll's task.
func (q *queue) route(raw types.Message) *delivery {
	d := &delivery{raw: raw, size: sqsx.Size(aws.ToString(raw.Body), raw.MessageAttributes)}
	count, _ := strconv.Atoi(raw.Attributes["ApproximateReceiveCount"])
	d.receiveCount = max(count, 1)
	d.origin = resume(sqsx.OriginOf(&raw), q.ref.Name, d.receiveCount)

	if !matches(raw.Body, raw.MD5OfBody) {
		d.defect = errDamaged
	} else if err := catch(func() error { return q.findWorker(d) }); err != nil {
		d.worker, d.defect = nil, err
	}
	return d
}

// resume brings a message's origin up to date as it arrives on a queue.
func resume(origin sqsx.Origin, queue string, receiveCount int) sqsx.Origin {
	here := origin.Source == queue
	if origin.Kind != sqsx.Requeued || !here {
		origin.Attempts = 0 // moved to another queue or back, it starts afresh
	}
	if origin.Kind == sqsx.Redriven || origin.Kind == sqsx.DeadLettered && here {
		origin.Reason = ""
	}
	// A receive that does not end in a run ends in a copy, so the earlier ones were runs.
	origin.Attempts += receiveCount - 1
	origin.Source, origin.Type = queue, ""
	return origin
}

func (q *queue) findWorker(d *delivery) error {
	var m *Message // built only if something will look at it
	if q.Route != nil || q.UnwrapSNS {
		m = q.message(d)
	}
	switch {
	case q.Route != nil:
		d.origin.Type = q.Route(m)
	case q.UnwrapSNS:
		d.origin.Type = m.Attributes[TypeAttribute].Value
	default:
		d.origin.Type = aws.ToString(d.raw.MessageAttributes[TypeAttribute].StringValue)
	}

	w := q.byType[d.origin.Type]
	if w == nil {
		w = q.byType[""]
	}
	if w == nil {
		return fmt.Errorf("no worker takes type %q", sqsx.Clip(d.origin.Type, 100))
	}
	d.worker = w

	if b := w.Batch; b != nil && (b.Key != nil || b.Complete != nil) {
		if m == nil {
			m = q.message(d)
		}
		m.Type = d.origin.Type
		if b.Key != nil {
			d.key = b.Key(m)
		}
		if b.Complete != nil {
			d.preview = m
		}
	}
	return nil
}
