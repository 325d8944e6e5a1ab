package consumertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"testing/synctest"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

// Send puts a message on a queue, within SQS's rules, and returns its id once
// the consumer has done all that it can without time passing.
//
// It reads Queue, Type, Body, Attributes, GroupID and TraceHeader. Queue may be
// empty if the consumer has only one. Type becomes the "worker" attribute.
func (h *Harness) Send(m consumer.Message) (id string) {
	h.t.Helper()
	if m.Queue == "" && len(h.queues) > 1 {
		h.t.Fatalf("consumertest: set the message's Queue to one of %q", h.queues)
	}
	q := h.queue(cmp.Or(m.Queue, h.queues[0]))
	if !utf8.Valid(m.Body) { // the SDK would replace the bad bytes
		h.t.Fatalf("consumertest: send to queue %s: the body is not valid UTF-8", q.Name())
	}

	in := &sqs.SendMessageInput{
		QueueUrl:          new(q.URL()),
		MessageBody:       new(string(m.Body)),
		MessageGroupId:    nilIfEmpty(m.GroupID),
		MessageAttributes: map[string]types.MessageAttributeValue{},
	}
	for name, a := range m.Attributes {
		in.MessageAttributes[name] = types.MessageAttributeValue{
			DataType: new(cmp.Or(a.DataType, "String")), StringValue: nilIfEmpty(a.Value), BinaryValue: a.Binary,
		}
	}
	if m.Type != "" {
		in.MessageAttributes[consumer.TypeAttribute] = types.MessageAttributeValue{DataType: new("String"), StringValue: &m.Type}
	}
	if m.TraceHeader != "" {
		in.MessageSystemAttributes = map[string]types.MessageSystemAttributeValue{
			"AWSTraceHeader": {DataType: new("String"), StringValue: &m.TraceHeader},
		}
	}
	if strings.HasSuffix(q.Name(), ".fifo") {
		in.MessageDeduplicationId = new(rand.Text())
	}

	out, err := h.client.SendMessage(context.Background(), in)
	if err != nil {
		h.t.Fatalf("consumertest: send to queue %s: %v", q.Name(), err)
	}
	synctest.Wait()
	return *out.MessageId
}

func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// Messages returns all that a queue has, in order: visible, delayed or in flight.
// Type is the "worker" attribute, and Attempt is not set.
func (h *Harness) Messages(queue string) []consumer.Message {
	h.t.Helper()
	return contents(h.queue(queue))
}

// DeadLetters is [Harness.Messages] for the dead-letter queue of a queue's
// redrive policy.
func (h *Harness) DeadLetters(queue string) []consumer.Message {
	h.t.Helper()
	dead := h.queue(queue).DeadLetter()
	if dead == nil {
		h.t.Fatalf("consumertest: queue %s has no redrive policy", queue)
	}
	return contents(dead)
}

func contents(q *fakesqs.Queue) []consumer.Message {
	var messages []consumer.Message
	for _, stored := range q.Messages() {
		origin := originOf(stored)
		m := consumer.Message{
			ID:           origin.ID,
			Queue:        q.Name(),
			Type:         stored.Attributes[consumer.TypeAttribute],
			Body:         []byte(stored.Body),
			Attributes:   map[string]consumer.Attribute{},
			GroupID:      stored.GroupID,
			TraceHeader:  stored.TraceHeader,
			SentAt:       origin.Sent(),
			ReceiveCount: stored.ReceiveCount,
		}
		if origin.Kind == sqsx.DeadLettered {
			m.DeadLetterReason = origin.Reason
		}
		for name, value := range stored.Attributes {
			a := consumer.Attribute{DataType: cmp.Or(stored.DataTypes[name], "String"), Value: value}
			if strings.HasPrefix(a.DataType, "Binary") {
				a.Value, a.Binary = "", []byte(value)
			}
			m.Attributes[name] = a
		}
		delete(m.Attributes, sqsx.OriginAttribute)
		messages = append(messages, m)
	}
	return messages
}

func originOf(stored fakesqs.Message) sqsx.Origin {
	return sqsx.OriginOf(&types.Message{
		MessageId:  &stored.ID,
		Attributes: map[string]string{"SentTimestamp": strconv.FormatInt(stored.SentAt.UnixMilli(), 10)},
		MessageAttributes: map[string]types.MessageAttributeValue{
			sqsx.OriginAttribute: {DataType: new("String"), StringValue: new(stored.Attributes[sqsx.OriginAttribute])},
		},
	})
}
