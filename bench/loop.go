package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"
)

const (
	sqsBatch = 10
	// A poller that waits to hand over its ten messages is the loop's only buffer.
	slotsPerPoller = 8
	deleteLinger   = 50 * time.Millisecond
)

// runLoop is what an expert would write on the SDK: parallel pollers, a pool of
// workers and batched deletes. It extends no leases, and leaves to SQS whatever
// fails or is refused.
func runLoop(ctx context.Context, s spec, handle handler) error {
	client := tunedClient(s)
	group, ctx := errgroup.WithContext(ctx)
	slots := s.Slots * len(s.Workers)
	for _, url := range s.Queues {
		q := &loopQueue{
			client: client, url: url, fifo: strings.HasSuffix(url, ".fifo"),
			handle: withLocalBreakers(s, handle),
			series: make(chan []types.Message), handled: make(chan *string, slots),
		}
		for range max(2, slots/slotsPerPoller) {
			group.Go(func() error { return q.poll(ctx) })
		}
		for range slots {
			group.Go(func() error { return q.work(ctx) })
		}
		group.Go(func() error { return q.gatherDeletes(ctx, group) })
	}
	return group.Wait()
}

type loopQueue struct {
	client  *sqs.Client
	url     string
	fifo    bool
	handle  func(worker, header string) error
	series  chan []types.Message // each is run in order by one worker
	handled chan *string         // receipt handles
}

func (q *loopQueue) poll(ctx context.Context) error {
	input := &sqs.ReceiveMessageInput{
		QueueUrl: &q.url, MaxNumberOfMessages: sqsBatch, WaitTimeSeconds: 20,
		MessageAttributeNames: []string{workerAttribute},
	}
	if q.fifo {
		input.MessageSystemAttributeNames = []types.MessageSystemAttributeName{types.MessageSystemAttributeNameMessageGroupId}
	}
	for {
		out, err := q.client.ReceiveMessage(ctx, input)
		if err != nil {
			return err
		}
		for _, series := range q.split(out.Messages) {
			select {
			case q.series <- series:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// split keeps the messages of a FIFO group together, and all others apart.
func (q *loopQueue) split(messages []types.Message) [][]types.Message {
	if !q.fifo {
		return slices.Collect(slices.Chunk(messages, 1))
	}
	var groups [][]types.Message
	for _, m := range messages {
		i := slices.IndexFunc(groups, func(g []types.Message) bool {
			return g[0].Attributes["MessageGroupId"] == m.Attributes["MessageGroupId"]
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], m)
	}
	return groups
}

func (q *loopQueue) work(ctx context.Context) error {
	for {
		select {
		case series := <-q.series:
			for _, m := range series {
				if q.handle(aws.ToString(m.MessageAttributes[workerAttribute].StringValue), (*m.Body)[:headerLength]) != nil {
					break
				}
				select {
				case q.handled <- m.ReceiptHandle:
				case <-ctx.Done():
				}
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (q *loopQueue) gatherDeletes(ctx context.Context, group *errgroup.Group) error {
	var entries []types.DeleteMessageBatchRequestEntry
	linger := time.NewTimer(deleteLinger)
	linger.Stop()
	for {
		select {
		case receipt := <-q.handled:
			if len(entries) == 0 {
				linger.Reset(deleteLinger)
			}
			entries = append(entries, types.DeleteMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(len(entries))), ReceiptHandle: receipt})
			if len(entries) < sqsBatch {
				continue
			}
			linger.Stop()
		case <-linger.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		batch := entries
		entries = make([]types.DeleteMessageBatchRequestEntry, 0, sqsBatch)
		group.Go(func() error { return q.delete(ctx, batch) })
	}
}

func (q *loopQueue) delete(ctx context.Context, entries []types.DeleteMessageBatchRequestEntry) error {
	out, err := q.client.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &q.url, Entries: entries})
	if err == nil && len(out.Failed) > 0 {
		err = fmt.Errorf("deleting a message: %s", aws.ToString(out.Failed[0].Message))
	}
	return err
}
