package deadletter

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	entryTries = 3
	entryPause = 100 * time.Millisecond
)

var errNoResult = errors.New("SQS gave no result for the message")

// A batchCall makes one request for the entries with these ids, and returns the
// ids that SQS confirmed and the entries that it refused.
type batchCall func(ctx context.Context, ids []int) (done []*string, failed []types.BatchResultErrorEntry, err error)

// carryOut returns the result of each of n entries, and the error of a call that
// failed as a whole. It repeats the entries that failed on SQS's side, which the SDK does not.
func carryOut(ctx context.Context, n int, call batchCall) (results []error, err error) {
	results = slices.Repeat([]error{errNoResult}, n)
	pending := make([]int, n)
	for i := range pending {
		pending[i] = i
	}
	record := func(id *string, result error) {
		if i, err := strconv.Atoi(aws.ToString(id)); err == nil && slices.Contains(pending, i) {
			results[i] = result
		}
	}

	for try := 0; try < entryTries && len(pending) > 0; try++ {
		time.Sleep(time.Duration(try) * entryPause)
		ctx, cancel := steady(ctx)
		done, failed, err := call(ctx, pending)
		cancel()
		if err != nil {
			for _, i := range pending {
				results[i] = err
			}
			return results, err
		}
		for _, id := range done {
			record(id, nil)
		}
		for _, entry := range failed {
			record(entry.Id, sqsx.EntryError(entry))
		}
		pending = slices.DeleteFunc(pending, func(i int) bool { return results[i] == nil || !sqsx.IsTransient(results[i]) })
	}
	return results, nil
}

func entryID(i int) *string { return aws.String(strconv.Itoa(i)) }

func collect[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = convert(v)
	}
	return to
}
