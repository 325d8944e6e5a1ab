package localstack_test

// These tests check the SQS behaviour that the consumer relies on. Running them
// on more than one implementation keeps the embedded SQS honest.

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"
)

func TestSQSHidesAMessageUntilItsVisibilityEnds(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("a")
	first := q.expect("a")[0]
	q.expect()
	q.wantDepth(0, 1, 0)

	q.change(first, 1)
	second := q.expect("a")[0]
	if *second.MessageId != *first.MessageId || *second.ReceiptHandle == *first.ReceiptHandle {
		t.Error("want the same id and a new handle")
	}
	q.delete(second)
	q.wantDepth(0, 0, 0)
}

func TestSQSDelaysAMessage(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("late", func(in *sqs.SendMessageInput) { in.DelaySeconds = 900 })
	q.send("soon", func(in *sqs.SendMessageInput) { in.DelaySeconds = 1 })
	q.expect("soon")
	q.wantDepth(0, 1, 1)
}

func TestSQSCountsTwelveHoursFromTheReceive(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("a")
	m := q.expect("a")[0]
	q.expectFrom(q.receiveInput(1))
	wantCode(t, q.tryChange(m, 43200), "InvalidParameterValue")
	q.change(m, 43000)
}

func TestSQSRefusesAChangeOnADeletedMessage(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("a")
	m := q.expect("a")[0]
	q.delete(m)
	wantCode(t, q.tryChange(m, 10), "InvalidParameterValue")
}

func TestSQSAcceptsARepeatedDelete(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("a")
	m := q.expect("a")[0]
	q.delete(m)
	q.delete(m)
	q.wantDepth(0, 0, 0)
}

func TestSQSAcceptsAChangeAfterExpiry(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("a")
	m := q.expect("a")[0]
	q.change(m, 0)
	q.wantDepth(1, 0, 0)
	q.change(m, 30)
	q.wantDepth(0, 1, 0)
}

func TestSQSDeadLettersDuringTheReceiveAfterTheLast(t *testing.T) {
	q := newQueue(t, setUp{maxReceiveCount: 2})
	id := *q.send("a").MessageId
	for _, want := range []string{"1", "2"} {
		m := q.expect("a")[0]
		if got := m.Attributes["ApproximateReceiveCount"]; got != want {
			t.Errorf("receive count %s, want %s", got, want)
		}
		q.change(m, 0)
	}
	q.deadLetters.wantDepth(0, 0, 0)
	q.expect()
	q.wantDepth(0, 0, 0)
	if m := q.deadLetters.expect("a")[0]; *m.MessageId != id || m.Attributes["ApproximateReceiveCount"] != "3" {
		t.Errorf("got %s with %v, want %s with a count of 3", *m.MessageId, m.Attributes, id)
	}
}

func TestSQSListsQueuesAndTheirSources(t *testing.T) {
	q := newQueue(t, setUp{maxReceiveCount: 2})
	want := []string{q.url}
	listed := must(q.client.ListQueues(t.Context(), &sqs.ListQueuesInput{QueueNamePrefix: &q.name}))(t).QueueUrls
	sources := must(q.client.ListDeadLetterSourceQueues(t.Context(), &sqs.ListDeadLetterSourceQueuesInput{QueueUrl: &q.deadLetters.url}))(t).QueueUrls
	if !slices.Equal(listed, want) || !slices.Equal(sources, want) {
		t.Errorf("listed %v with sources %v, want %v for both", listed, sources, want)
	}
}

func TestSQSNamesAMissingQueue(t *testing.T) {
	_, err := connect(t).GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String("sqsbreaker-test-missing")})
	wantCode(t, err, "AWS.SimpleQueueService.NonExistentQueue")
	if _, ok := errors.AsType[*types.QueueDoesNotExist](err); !ok {
		t.Errorf("got %v, want a QueueDoesNotExist", err)
	}
}

func TestSQSCarriesAttributesWithTheirChecksum(t *testing.T) {
	q := newQueue(t, setUp{})
	const trace = "Root=1-5759e988-bd862e3fe1be46a994272793"
	sent := q.send("é<&>\n", withAttribute("worker", "Billing::ChargeWorker"), func(in *sqs.SendMessageInput) {
		in.MessageAttributes["blob"] = types.MessageAttributeValue{DataType: aws.String("Binary.png"), BinaryValue: []byte{0, 255}}
		in.MessageAttributes["n"] = types.MessageAttributeValue{DataType: aws.String("Number"), StringValue: aws.String("42")}
		in.MessageSystemAttributes = map[string]types.MessageSystemAttributeValue{
			"AWSTraceHeader": {DataType: aws.String("String"), StringValue: aws.String(trace)},
		}
	})
	m := q.expect("é<&>\n")[0]
	if blob := m.MessageAttributes["blob"]; aws.ToString(blob.DataType) != "Binary.png" || !bytes.Equal(blob.BinaryValue, []byte{0, 255}) {
		t.Errorf("blob came back as %v", blob)
	}
	if got := m.Attributes["AWSTraceHeader"]; got != trace {
		t.Errorf("trace header %q, want %q", got, trace)
	}
	const digest = "63d3ea33cbcb32a1651e4ced4bd930a2" // as moto computes it
	if *sent.MD5OfMessageAttributes != digest || *m.MD5OfMessageAttributes != digest {
		t.Errorf("digests %s and %s, want %s", *sent.MD5OfMessageAttributes, *m.MD5OfMessageAttributes, digest)
	}
}

func TestSQSGivesOnlyTheAttributesAskedFor(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("a", withAttribute("wanted", "1"), withAttribute("other", "2"))
	m := q.expectFrom(&sqs.ReceiveMessageInput{QueueUrl: &q.url, WaitTimeSeconds: 20, MessageAttributeNames: []string{"wanted"}}, "a")[0]
	if _, ok := m.MessageAttributes["wanted"]; !ok || len(m.MessageAttributes) != 1 || len(m.Attributes) != 0 {
		t.Errorf("got %v and %v, want only the attribute named", m.MessageAttributes, m.Attributes)
	}
}

func TestSQSKeepsNoOrderInAFairQueueGroup(t *testing.T) {
	q := newQueue(t, setUp{})
	for _, body := range []string{"a", "b"} {
		q.send(body, func(in *sqs.SendMessageInput) { in.MessageGroupId = aws.String("tenant") })
		if got := q.expect(body)[0].Attributes["MessageGroupId"]; got != "tenant" {
			t.Errorf("group %q, want tenant", got)
		}
	}
}

func TestSQSRefusesABadSend(t *testing.T) {
	const mebibyte = 1 << 20
	var eleven []sendOption
	for i := range 11 {
		eleven = append(eleven, withAttribute("a"+strconv.Itoa(i), "x"))
	}
	for name, c := range map[string]struct {
		fifo       bool
		body, code string
		options    []sendOption
	}{
		"empty":              {code: "MissingParameter"},
		"control_character":  {body: "a\x00", code: "InvalidMessageContents"},
		"too_long":           {body: strings.Repeat("x", mebibyte+1), code: "InvalidParameterValue"},
		"no_room":            {body: strings.Repeat("x", mebibyte), options: eleven[:1], code: "InvalidParameterValue"},
		"eleven_attributes":  {body: "a", options: eleven, code: "InvalidParameterValue"},
		"reserved_attribute": {body: "a", options: []sendOption{withAttribute("AWS.x", "x")}, code: "InvalidParameterValue"},
		"long_delay":         {body: "a", options: []sendOption{func(in *sqs.SendMessageInput) { in.DelaySeconds = 901 }}, code: "InvalidParameterValue"},
		"FIFO_delay":         {fifo: true, body: "a", options: []sendOption{inGroup("g"), func(in *sqs.SendMessageInput) { in.DelaySeconds = 1 }}, code: "InvalidParameterValue"},
		"FIFO_without_group": {fifo: true, body: "a", options: []sendOption{func(in *sqs.SendMessageInput) { in.MessageDeduplicationId = aws.String("a") }}, code: "MissingParameter"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := newQueue(t, setUp{fifo: c.fifo}).trySend(c.body, c.options...)
			wantCode(t, err, c.code)
		})
	}
}

func TestSQSRefusesABadBatch(t *testing.T) {
	for code, c := range map[string]struct{ ids, body string }{
		"EmptyBatchRequest":            {"", "a"},
		"TooManyEntriesInBatchRequest": {"0 1 2 3 4 5 6 7 8 9 10", "a"},
		"BatchEntryIdsNotDistinct":     {"0 0", "a"},
		"InvalidBatchEntryId":          {"a.b", "a"},
		"BatchRequestTooLong":          {"0 1", strings.Repeat("x", 600_000)},
	} {
		t.Run(code, func(t *testing.T) {
			q := newQueue(t, setUp{})
			in := &sqs.SendMessageBatchInput{QueueUrl: &q.url, Entries: []types.SendMessageBatchRequestEntry{}}
			for id := range strings.FieldsSeq(c.ids) {
				in.Entries = append(in.Entries, types.SendMessageBatchRequestEntry{Id: &id, MessageBody: &c.body})
			}
			_, err := q.client.SendMessageBatch(t.Context(), in)
			wantCode(t, err, "AWS.SimpleQueueService."+code)
		})
	}
}

func TestSQSFailsOneEntryOfABatch(t *testing.T) {
	q := newQueue(t, setUp{})
	q.send("a")
	out := must(q.client.DeleteMessageBatch(t.Context(), &sqs.DeleteMessageBatchInput{
		QueueUrl: &q.url,
		Entries: []types.DeleteMessageBatchRequestEntry{
			{Id: aws.String("bad"), ReceiptHandle: aws.String("nonsense")},
			{Id: aws.String("good"), ReceiptHandle: q.expect("a")[0].ReceiptHandle},
		},
	}))(t)
	if len(out.Successful) != 1 || len(out.Failed) != 1 || *out.Failed[0].Id != "bad" || !out.Failed[0].SenderFault {
		t.Errorf("got %v and %v, want the bad entry alone to be the sender's fault", out.Successful, out.Failed)
	}
	q.wantDepth(0, 0, 0)
}

func TestFIFOGivesARunAndBlocksOnlyItsGroup(t *testing.T) {
	q := newQueue(t, setUp{fifo: true})
	q.send("a1", inGroup("a"))
	q.send("a2", inGroup("a"))
	run := q.expect("a1", "a2")
	q.send("a3", inGroup("a"))
	q.send("b1", inGroup("b"))
	q.expect("b1")
	q.delete(run[0])
	q.expect()
	q.delete(run[1])
	q.expect("a3")
}

func TestFIFOGivesAGroupToOneOfTheWaitingPolls(t *testing.T) {
	const polls = 4
	q := newQueue(t, setUp{fifo: true})
	var served atomic.Int32
	var polling errgroup.Group
	for range polls {
		polling.Go(func() error {
			in := q.receiveInput(3)
			in.MaxNumberOfMessages = 1
			out, err := q.client.ReceiveMessage(t.Context(), in)
			if err == nil && len(out.Messages) > 0 {
				served.Add(1)
			}
			return err
		})
	}
	for _, body := range numbered("m", polls) {
		q.send(body, inGroup("g"))
	}
	if err := polling.Wait(); err != nil {
		t.Fatal(err)
	}
	if n := served.Load(); n != 1 {
		t.Errorf("%d polls were given a message of the group, want 1", n)
	}
}

func TestFIFOGivesAsMuchOfOneGroupAsItCan(t *testing.T) {
	q := newQueue(t, setUp{fifo: true})
	for _, body := range []string{"a1", "b1", "a2", "b2"} {
		q.send(body, inGroup(body[:1]))
	}
	in := q.receiveInput(20)
	in.MaxNumberOfMessages = 2
	q.expectFrom(in, "a1", "a2")
}

func TestFIFODeliversTheVisiblePrefixOfAGroup(t *testing.T) {
	q := newQueue(t, setUp{fifo: true})
	for _, body := range []string{"1", "2", "3"} {
		q.send(body, inGroup("g"))
	}
	run := q.expect("1", "2", "3")
	q.change(run[2], 0)
	q.expect()
	q.change(run[0], 0)
	q.expect("1")
}

func TestFIFORefusesADeleteAfterExpiry(t *testing.T) {
	q := newQueue(t, setUp{fifo: true, visibility: 1})
	q.send("a", inGroup("g"))
	expired := q.expect("a")[0]
	q.expect("a")
	wantCode(t, q.tryDelete(expired), "InvalidParameterValue")
}

func TestFIFODropsARepeatedSend(t *testing.T) {
	q := newQueue(t, setUp{fifo: true})
	q.send("a", inGroup("g"))
	q.send("a", inGroup("g"))
	q.expect("a")
}

func TestFIFODeduplicationOutlivesTheMessage(t *testing.T) {
	q := newQueue(t, setUp{fifo: true})
	q.send("a", inGroup("g"))
	q.delete(q.expect("a")[0])
	q.send("a", inGroup("g"))
	q.expect()
}

func TestFIFORepeatsAReceiveWithTheSameAttemptID(t *testing.T) {
	q := newQueue(t, setUp{fifo: true})
	q.send("a", inGroup("g"))
	in := q.receiveInput(1)
	in.ReceiveRequestAttemptId = aws.String("attempt")
	first, second := q.expectFrom(in, "a")[0], q.expectFrom(in, "a")[0]
	if *first.ReceiptHandle != *second.ReceiptHandle {
		t.Error("want the same handle")
	}
	q.change(first, 30)
	q.expectFrom(in)
}
