package consumer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

var _ io.Closer = (*consumer.Publisher)(nil)

// numberedOutgoing makes n messages whose bodies are their indexes, dealt among groups.
func numberedOutgoing(n int, groups ...string) []consumer.Outgoing {
	messages := make([]consumer.Outgoing, n)
	for i := range messages {
		messages[i].JSON = i
		if len(groups) > 0 {
			messages[i].GroupID = groups[i%len(groups)]
		}
	}
	return messages
}

// faultSends gives each send call, counted from 1, the fault that choose returns.
func (r *producerRig) faultSends(choose func(call int) fakesqs.Fault) {
	var calls atomic.Int64
	r.server.SetFault(func(request fakesqs.Request) fakesqs.Fault {
		if request.Action != "SendMessageBatch" {
			return fakesqs.Fault{}
		}
		return choose(int(calls.Add(1)))
	})
}

func (r *producerRig) queued(group string) (bodies []string) {
	for _, m := range r.queue.Messages() {
		if m.GroupID == group {
			bodies = append(bodies, m.Body)
		}
	}
	return bodies
}

func (r *producerRig) sendCalls() int { return r.server.Requests()["SendMessageBatch"] }

func TestAPublishedMessageReachesItsWorkerWhole(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		r.consume(nil, consumer.Queue{Workers: []consumer.Worker{{Type: "Billing::Charge", Handler: r.note}}})
		attributes := map[string]consumer.Attribute{"seal": {DataType: "Binary.png", Binary: []byte{0, 0xff}}}
		results, err := r.publisher.Publish(t.Context(), consumer.Outgoing{
			Type: "Billing::Charge", JSON: map[string]int{"cents": 5}, Attributes: attributes,
			GroupID: "tenant", TraceHeader: "Root=1-a-b", Delay: 1500 * time.Millisecond,
		})
		if err != nil {
			t.Fatal(err)
		}
		if time.Sleep(1900 * time.Millisecond); len(r.noted()) != 0 {
			t.Error("the delay was not rounded up")
		}
		time.Sleep(time.Second)
		m := r.only()
		if m.ID != results[0].ID || string(m.Body) != `{"cents":5}` || m.GroupID != "tenant" || m.TraceHeader != "Root=1-a-b" ||
			string(m.Attributes["seal"].Binary) != "\x00\xff" || m.Attributes["seal"].DataType != "Binary.png" {
			t.Errorf("got %+v", m)
		}
		if len(attributes) != 1 {
			t.Errorf("the caller's map became %v", attributes)
		}
	})
}

func TestPublishBatchesByCountAndByBytes(t *testing.T) {
	sized := func(n, size int) []consumer.Outgoing {
		return slices.Repeat([]consumer.Outgoing{{Body: []byte(strings.Repeat("x", size))}}, n)
	}
	for name, c := range map[string]struct {
		messages []consumer.Outgoing
		calls    int
	}{
		"none":          {nil, 0},
		"small":         {numberedOutgoing(101), 11},
		"exact halves":  {sized(4, 1<<19), 2},
		"a byte larger": {sized(2, 1<<19+1), 2},
		"the largest":   {sized(1, 1<<20), 1},
	} {
		t.Run(name, func(t *testing.T) {
			withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
				results, err := r.publisher.Publish(t.Context(), c.messages...)
				if err != nil || r.sendCalls() != c.calls || r.queue.Depth().Total() != len(c.messages) {
					t.Fatalf("%d calls, want %d; %+v queued; error: %v", r.sendCalls(), c.calls, r.queue.Depth(), err)
				}
				for _, m := range r.queue.Messages() {
					i := slices.IndexFunc(results, func(result consumer.PublishResult) bool { return result.ID == m.ID })
					if i < 0 || c.messages[i].JSON != nil && m.Body != fmt.Sprint(i) {
						t.Errorf("message %.10s has the result at %d", m.Body, i)
					}
				}
			})
		})
	}
}

func TestPublishSaysWhatSQSWouldRefuseAndSendsTheRest(t *testing.T) {
	type attributes = map[string]consumer.Attribute
	ten := attributes{}
	for i := range 10 {
		ten[fmt.Sprint("a", i)] = consumer.Attribute{Value: "v"}
	}
	with := func(name string, a consumer.Attribute) consumer.Outgoing {
		return consumer.Outgoing{JSON: 1, Attributes: attributes{name: a}}
	}
	for queue, cases := range map[string]map[string]consumer.Outgoing{
		"orders": {
			"body is empty":            {},
			"both Body and JSON":       {Body: []byte("x"), JSON: 1},
			"encoding JSON":            {JSON: math.NaN()},
			"is not UTF-8":             {Body: []byte("caf\xe9")},
			"U+0000 at byte 1":         {Body: []byte("a\x00")},
			"1048589 bytes":            {Type: "t", Body: []byte(strings.Repeat("x", 1<<20))},
			"11 attributes":            {Type: "t", JSON: 1, Attributes: ten},
			"attribute differ":         {Type: "t", JSON: 1, Attributes: attributes{"worker": {Value: "u"}}},
			"Delay is 15m1s":           {JSON: 1, Delay: 901 * time.Second},
			"Delay is -1s":             {JSON: 1, Delay: -time.Second},
			"only a FIFO queue":        {JSON: 1, DeduplicationID: "d"},
			`"a b" needs a name`:       with("a b", consumer.Attribute{Value: "v"}),
			`"AWS.x" has a reserved`:   with("AWS.x", consumer.Attribute{Value: "v"}),
			`"sqsbreaker" has a reser`: with("sqsbreaker", consumer.Attribute{Value: "v"}),
			`"a" is empty`:             with("a", consumer.Attribute{}),
			"needs the DataType":       with("a", consumer.Attribute{DataType: "Text", Value: "v"}),
			"not a decimal number":     with("a", consumer.Attribute{DataType: "Number", Value: "1,5"}),
			"its value in Binary":      with("a", consumer.Attribute{DataType: "Binary", Value: "v"}),
		},
		"orders.fifo": {
			"needs a GroupID":      {JSON: 1},
			"allows no Delay":      {JSON: 1, GroupID: "h", Delay: time.Second},
			"GroupID must be":      {JSON: 1, GroupID: "two words"},
			"DeduplicationID must": {JSON: 1, GroupID: "h", DeduplicationID: strings.Repeat("d", 129)},
		},
	} {
		withProducerRig(t, queue, func(t *testing.T, r *producerRig) {
			for want, bad := range cases {
				results, err := r.publisher.Publish(t.Context(), bad, consumer.Outgoing{JSON: 2, GroupID: "g"})
				if !errors.Is(results[0].Err, consumer.ErrNotSent) || !strings.Contains(fmt.Sprint(err), want) || results[1].Err != nil {
					t.Errorf("want %q for the first alone; got %v, with %v", want, err, results)
				}
			}
			if got := r.queue.Depth().Total(); got != len(cases) {
				t.Errorf("%d queued, want %d", got, len(cases))
			}
		})
	}
}

func TestPublishSaysNotSentOnlyIfNothingWasOffered(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		good, bad := consumer.Outgoing{JSON: 1}, consumer.Outgoing{JSON: math.NaN()}
		if _, err := r.publisher.Publish(t.Context(), bad, bad); !errors.Is(err, consumer.ErrNotSent) {
			t.Errorf("with none sent: %v", err)
		}
		_, err := r.publisher.Publish(t.Context(), bad, good)
		if _, hasCause := errors.AsType[*json.UnsupportedValueError](err); !hasCause || errors.Is(err, consumer.ErrNotSent) {
			t.Errorf("with one sent: %v", err)
		}
		r.faultSends(func(int) fakesqs.Fault { return fakesqs.Fault{LoseReply: true} })
		if _, err := r.publisher.Publish(t.Context(), bad, good); err == nil || errors.Is(err, consumer.ErrNotSent) {
			t.Errorf("with one in doubt: %v", err)
		}
	})
}

func TestPublishFetchesNewCredentialsWhenItsOwnHaveExpired(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		var fetches atomic.Int64
		p := r.newPublisher(consumer.PublisherConfig{Queue: r.queue.URL(), SQS: r.server.Client(func(o *sqs.Options) {
			o.Credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
				return aws.Credentials{AccessKeyID: fmt.Sprint("key", fetches.Add(1)), SecretAccessKey: "dummy"}, nil
			}))
		})})
		r.server.SetFault(func(request fakesqs.Request) fakesqs.Fault {
			return map[string]fakesqs.Fault{"key1": {Code: "ExpiredToken"}}[request.AccessKey]
		})
		if _, err := p.Publish(t.Context(), numberedOutgoing(1)...); err != nil || r.sendCalls() != 2 {
			t.Errorf("got %v after %d calls", err, r.sendCalls())
		}
	})
}

func TestPublishRetriesWhatIsNotTheSendersFault(t *testing.T) {
	for name, c := range map[string]struct {
		fault         fakesqs.Fault
		calls, queued int
	}{
		"an entry":          {fakesqs.Fault{FailEntries: []int{1}}, 2, 3},
		"throttling":        {fakesqs.Fault{Code: "RequestThrottled"}, 2, 3},
		"a server error":    {fakesqs.Fault{Code: "InternalError"}, 2, 3},
		"a hang":            {fakesqs.Fault{Hang: true}, 2, 3},
		"the entry's fault": {fakesqs.Fault{FailEntries: []int{1}, SenderFault: true}, 1, 2},
		"access denied":     {fakesqs.Fault{Code: "AccessDenied"}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
				r.faultSends(func(call int) fakesqs.Fault { return map[int]fakesqs.Fault{1: c.fault}[call] })
				results, err := r.publisher.Publish(t.Context(), numberedOutgoing(3)...)
				queued := r.queued("")
				if r.sendCalls() != c.calls || len(queued) != c.queued || (err == nil) != (c.queued == 3) {
					t.Errorf("%d calls queued %v; error: %v", r.sendCalls(), queued, err)
				}
				for i, result := range results {
					if (result.Err == nil) != slices.Contains(queued, fmt.Sprint(i)) {
						t.Errorf("result %d is %v, but %v are queued", i, result.Err, queued)
					}
				}
			})
		})
	}
}

func TestPublishGivesUpOnAHungSQSWhateverTheNumberOfMessages(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		r.faultSends(func(int) fakesqs.Fault { return fakesqs.Fault{Hang: true} })
		began := time.Now()
		results, err := r.publisher.Publish(t.Context(), numberedOutgoing(1000)...)
		if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took > 53*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
		if errors.Is(results[0].Err, consumer.ErrNotSent) || !errors.Is(results[999].Err, consumer.ErrNotSent) {
			t.Errorf("want the first in doubt and the last not sent; got %v, and %v", results[0].Err, results[999].Err)
		}
	})
}

func TestPublishEndsWithItsContext(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		r.faultSends(func(int) fakesqs.Fault { return fakesqs.Fault{Code: "InternalError"} })
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(20*time.Millisecond, cancel)
		began := time.Now()
		if _, err := r.publisher.Publish(ctx, numberedOutgoing(1)...); !errors.Is(err, context.Canceled) || time.Since(began) != 20*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestPublishNamesAMissingQueue(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		p := r.newPublisher(consumer.PublisherConfig{Queue: "later"})
		if _, err := p.Publish(t.Context(), numberedOutgoing(1)...); !errors.Is(err, consumer.ErrNotSent) || !strings.Contains(err.Error(), "later does not exist") {
			t.Errorf("got %v", err)
		}
		r.server.CreateQueue(fakesqs.QueueConfig{Name: "later"})
		if _, err := p.Publish(t.Context(), numberedOutgoing(1)...); err != nil {
			t.Errorf("once it exists: %v", err)
		}
	})
}

func TestPublishKeepsFIFOOrderThroughFaults(t *testing.T) {
	groups := []string{"a", "b", "c"}
	for seed := range uint64(20) {
		withProducerRig(t, "orders.fifo", func(t *testing.T, r *producerRig) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			r.faultSends(func(int) fakesqs.Fault {
				mu.Lock()
				defer mu.Unlock()
				return map[int]fakesqs.Fault{
					0: {FailEntries: []int{0}},
					1: {FailEntries: []int{1}},
					2: {LoseReply: true},
					3: {FailEntries: []int{0}, SenderFault: true},
				}[random.IntN(12)]
			})
			results, _ := r.publisher.Publish(t.Context(), numberedOutgoing(30, groups...)...)
			for first, group := range groups {
				var want []string
				i := first
				for ; i < len(results) && results[i].Err == nil; i += len(groups) {
					want = append(want, fmt.Sprint(i))
				}
				for i += len(groups); i < len(results); i += len(groups) {
					if !errors.Is(results[i].Err, consumer.ErrNotSent) {
						t.Errorf("seed %d: message %d follows a failure, and has the result %v", seed, i, results[i].Err)
					}
				}
				// A lost reply can hide the success of the one that failed.
				if got := r.queued(group); len(got) < len(want) || len(got) > len(want)+1 || !slices.Equal(got[:len(want)], want) {
					t.Errorf("seed %d: group %s has %v, want %v", seed, group, got, want)
				}
			}
		})
	}
}

func TestAnInvalidFIFOMessageHoldsBackOnlyItsGroup(t *testing.T) {
	withProducerRig(t, "orders.fifo", func(t *testing.T, r *producerRig) {
		messages := numberedOutgoing(6, "a", "b")
		messages[2].Delay = time.Second
		_, err := r.publisher.Publish(t.Context(), messages...)
		if got := fmt.Sprint(r.queued("a"), r.queued("b")); got != "[0] [1 3 5]" || !strings.Contains(fmt.Sprint(err), "2 of 6 messages failed, the first at index 2") {
			t.Errorf("queued %s; error: %v", got, err)
		}
	})
}

func TestPublishFollowsTheQueuesDeduplication(t *testing.T) {
	for _, c := range []struct {
		byContent, id string
		want          int
	}{{"false", "", 2}, {"false", "same", 1}, {"true", "", 1}} {
		withProducerRig(t, "orders.fifo", func(t *testing.T, r *producerRig) {
			_, err := r.server.Client().SetQueueAttributes(t.Context(), &sqs.SetQueueAttributesInput{
				QueueUrl: aws.String(r.queue.URL()), Attributes: map[string]string{"ContentBasedDeduplication": c.byContent},
			})
			if err != nil {
				t.Fatal(err)
			}
			m := consumer.Outgoing{JSON: 1, GroupID: "g", DeduplicationID: c.id}
			if r.deliver(m, m); r.queue.Depth().Total() != c.want {
				t.Errorf("%+v: %d queued", c, r.queue.Depth().Total())
			}
		})
	}
}

func TestInjectAddsToACopy(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		type key struct{}
		p := r.newPublisher(consumer.PublisherConfig{Inject: func(ctx context.Context, m *consumer.Outgoing) {
			m.Attributes["trace"] = consumer.Attribute{Value: fmt.Sprint(ctx.Value(key{}), string(m.Body))}
		}})
		mine := map[string]consumer.Attribute{}
		_, err := p.Publish(context.WithValue(t.Context(), key{}, "t"), consumer.Outgoing{JSON: 1, Attributes: mine}, consumer.Outgoing{JSON: 2})
		if got := r.queue.Messages(); err != nil || len(mine) != 0 || got[0].Attributes["trace"] != "t1" || got[1].Attributes["trace"] != "t2" {
			t.Errorf("queued %+v; the caller's map is %v; error: %v", got, mine, err)
		}
	})
}

func TestNewPublisherNamesEveryMistake(t *testing.T) {
	_, err := consumer.NewPublisher(consumer.PublisherConfig{Queue: "two words", Timeout: -1})
	for _, field := range []string{".SQS", ".Queue", ".Timeout"} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want a word on %s", err, field)
		}
	}
}
