package consumer

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

// callTimeout bounds every SQS call but a poll. The SDK has no timeout of its own.
const callTimeout = 10 * time.Second

var errUnconfirmed error = &smithy.GenericAPIError{Code: "Unconfirmed", Message: "SQS's reply does not confirm the entry", Fault: smithy.FaultServer}

func callOptions(o *sqs.Options) {
	// The queue does its own retries. The SDK's draw on one quota for the whole
	// client, which failing polls would use up for the deletes.
	o.Retryer = aws.NopRetryer{}
	// The SDK fails a whole call for one bad checksum, so each is checked with matches.
	o.DisableMessageChecksumValidation = true
}

func matches(body, checksum *string) bool {
	if checksum == nil {
		return true
	}
	sum := md5.Sum([]byte(aws.ToString(body)))
	return hex.EncodeToString(sum[:]) == *checksum
}

// call makes one SQS request, which says how many messages it was about. It runs in a task.
func (q *queue) call(action string, timeout time.Duration, request func(context.Context) (int, error)) error {
	ctx, cancel := context.WithTimeout(q.alive, timeout)
	defer cancel()
	began := time.Now()
	messages, err := request(ctx)
	q.emit(Event{Kind: EventRequest, Action: action, Messages: messages, Duration: time.Since(began), Err: err})
	if err != nil {
		forgetExpired(q.client, err)
	}
	return err
}

// forgetExpired makes the client fetch new credentials if err says that its own have
// expired. Its cache believes in them until their stated end.
func forgetExpired(client *sqs.Client, err error) {
	if cache, ok := client.Options().Credentials.(*aws.CredentialsCache); ok && sqsx.IsExpired(err) {
		cache.Invalidate()
	}
}

// callBatch starts a batch call, and later passes each entry's result to then.
func (q *queue) callBatch(action string, deliveries []*delivery, timeout time.Duration,
	request func(context.Context, entryResults) error, then func(i int, err error),
) {
	q.callers.do(func() {
		results := entryResults(slices.Repeat([]error{errUnconfirmed}, len(deliveries)))
		err := q.call(action, timeout, func(ctx context.Context) (int, error) { return len(results), request(ctx, results) })
		q.post(func() {
			for i, d := range deliveries {
				d.busy = false
				if err != nil {
					results[i] = err
				}
				then(i, results[i])
				if d.stage != absent && !d.busy && !d.lease.lost {
					q.sweepBy(d.lease.renewAt) // sweeps passed it by while it was busy
				}
			}
		})
	})
}

// entryResults holds the error of each entry of a batch call, by position.
type entryResults []error

func (r entryResults) position(id *string) (int, bool) {
	i, err := strconv.Atoi(aws.ToString(id))
	return i, err == nil && i >= 0 && i < len(r)
}

func (r entryResults) set(id *string, err error) {
	if i, ok := r.position(id); ok {
		r[i] = err
	}
}

func (r entryResults) fail(failed []types.BatchResultErrorEntry) {
	for _, entry := range failed {
		r.set(entry.Id, entryError{sqsx.EntryError(entry)})
	}
}

// An entryError is about one message, where any other error is about its whole call.
type entryError struct{ error }

func (e entryError) Unwrap() error { return e.error }

// refusesMessage reports whether SQS will never take this entry.
func refusesMessage(err error) bool {
	_, ofEntry := errors.AsType[entryError](err)
	return ofEntry && !sqsx.IsTransient(err)
}

// mayPass is wider than the SDK's idea of a passing error: bad credentials, a
// disabled key or a failed DNS lookup say nothing about the message either.
func mayPass(err error) bool {
	return !refusesMessage(err) && !sqsx.IsDenied(err) && !sqsx.IsMissing(err)
}

// advise adds what to change to an error that will not pass by itself.
func advise(err error, permission string) error {
	switch {
	case sqsx.IsDenied(err):
		return fmt.Errorf("allow %s: %w", permission, err)
	case sqsx.IsMissing(err):
		return fmt.Errorf("the queue no longer exists: %w", err)
	}
	return err
}
