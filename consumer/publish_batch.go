package consumer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const publishAttempts = 5

var errPublishOrder = errors.New("an earlier message of its group failed")

// A publishParcel is one message on its way to SQS.
type publishParcel struct {
	entry  types.SendMessageBatchRequestEntry
	result *PublishResult
	group  string         // empty unless the queue keeps order
	ahead  *publishParcel // the previous message of its group
}

func (p *publishParcel) withhold(cause error) {
	p.result.Err = fmt.Errorf("%w: %w", ErrNotSent, cause)
}

// A publishBatch fits in one call.
type publishBatch []*publishParcel

func (b publishBatch) withhold(cause error) {
	for _, parcel := range b {
		parcel.withhold(cause)
	}
}

// publishRounds puts each message in the round after the one ahead of it. They
// cannot share a call, in which an entry may fail while a later one succeeds.
func publishRounds(parcels []*publishParcel) (rounds [][]*publishParcel) {
	groups := make(map[string][]*publishParcel)
	for _, parcel := range parcels {
		earlier := groups[parcel.group]
		round := len(earlier)
		if round > 0 {
			parcel.ahead = earlier[round-1]
		}
		if parcel.group != "" {
			groups[parcel.group] = append(earlier, parcel)
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], parcel)
	}
	return rounds
}

// publishBatches packs those of a round's messages that may go, by count and by bytes.
func publishBatches(round []*publishParcel) (batches []publishBatch) {
	room := 0
	for _, parcel := range round {
		if parcel.result.Err == nil && parcel.ahead != nil && parcel.ahead.result.Err != nil {
			parcel.withhold(errPublishOrder)
		}
		if parcel.result.Err != nil {
			continue
		}
		size := sqsx.Size(*parcel.entry.MessageBody, parcel.entry.MessageAttributes)
		if size > room || len(batches[len(batches)-1]) == sqsx.MaxBatch {
			batches, room = append(batches, nil), sqsx.MaxBytes
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], parcel)
		room -= size
	}
	return batches
}

// send gives each message of the batch its result. It returns an error if the
// last call failed as a whole.
func (p *Publisher) send(ctx context.Context, batch publishBatch) error {
	url, err := p.address(ctx, batch)
	if err != nil {
		forgetExpired(p.client, err)
		batch.withhold(err)
		return err
	}
	for attempt := 1; ; attempt++ {
		batch, err = p.sendOnce(ctx, url, batch)
		if len(batch) == 0 || attempt == publishAttempts {
			return err
		}
		select {
		case <-time.After(sqsBackoff(attempt)):
		case <-ctx.Done():
			for _, parcel := range batch {
				parcel.result.Err = fmt.Errorf("%w, after: %w", ctx.Err(), parcel.result.Err)
			}
			return ctx.Err()
		}
	}
}

// sendOnce makes one call, and returns the messages that are worth another.
func (p *Publisher) sendOnce(ctx context.Context, url string, batch publishBatch) (again publishBatch, err error) {
	input := &sqs.SendMessageBatchInput{QueueUrl: &url}
	for i, parcel := range batch {
		parcel.entry.Id = aws.String(strconv.Itoa(i))
		input.Entries = append(input.Entries, parcel.entry)
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	// The SDK's retries would multiply ours, and spend a quota that the user's client shares.
	out, err := p.client.SendMessageBatch(ctx, input, func(o *sqs.Options) { o.Retryer = aws.NopRetryer{} })
	if err != nil {
		forgetExpired(p.client, err)
		if sqsx.IsDenied(err) {
			err = fmt.Errorf("access denied; allow sqs:SendMessage, and kms:GenerateDataKey if the queue uses KMS: %w", err)
		}
		for _, parcel := range batch {
			parcel.result.Err = err
		}
		if sqsx.IsTransient(err) {
			again = batch
		}
		return again, err
	}

	results := make(map[string]PublishResult, len(batch))
	for _, sent := range out.Successful {
		results[aws.ToString(sent.Id)] = PublishResult{ID: aws.ToString(sent.MessageId)}
	}
	for _, failed := range out.Failed {
		results[aws.ToString(failed.Id)] = PublishResult{Err: sqsx.EntryError(failed)}
	}
	for _, parcel := range batch {
		result, answered := results[*parcel.entry.Id]
		if !answered {
			result.Err = errors.New("the reply of SQS does not mention it")
		}
		*parcel.result = result
		if result.Err != nil && sqsx.IsTransient(result.Err) {
			again = append(again, parcel)
		}
	}
	return again, nil
}
