package consumer_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

func TestPollsGrowWithABacklogAndShrinkToOne(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.sendMany("", 5000)
		w.start(consumer.Worker{Concurrency: 100, Handler: w.takes(20 * time.Millisecond)})
		w.pass(1250 * time.Millisecond) // the slots need one second
		w.expectAllDoneOnce(5000)
		between(w, "requests", w.sqs.Requests().Total(), 1000, 1100)

		w.pass(time.Minute)
		before := w.sqs.Requests().Total()
		w.pass(time.Minute)
		between(w, "requests in an idle minute", w.sqs.Requests().Total()-before, 11, 12)
	})
}

func TestAProcessWithSlowHandlersDoesNotHoard(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.sendMany("", 100)
		w.start(consumer.Worker{Concurrency: 3, Handler: w.takes(time.Minute)})
		w.pass(150 * time.Second)
		equal(w, "messages in flight", w.queue.Depth().InFlight, 3)
	})
}

func TestPollingBacksOffAndHeals(t *testing.T) {
	for name, fault := range map[string]fakesqs.Fault{
		"throttled":  {Code: "RequestThrottled"},
		"KMS":        {Code: "KmsThrottled"},
		"5xx":        {Code: "InternalError"},
		"expired":    {Code: "ExpiredToken"},
		"denied":     {Code: "AccessDenied"},
		"hung":       {Hang: true},
		"lost reply": {LoseReply: true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, standardQueue, func(w *world) {
				p := w.start(consumer.Worker{Handler: w.returns(nil)})
				w.failing(fault, "ReceiveMessage")
				w.pass(85 * time.Second)
				between(w, "polls", w.sqs.Requests()["ReceiveMessage"], 4, 25)
				equal(w, "ready", p.Health().Ready, false)
				equal(w, "live", p.Health().Live, true)

				w.sqs.SetFault(nil)
				w.pass(30 * time.Second)
				w.send("", "a")
				w.pass(time.Second)
				w.expectAllDoneOnce(1)
				equal(w, "ready", p.Health().Ready, true)
				w.expectLogged("polling works again", 1)
				between(w, "bytes logged", len(w.logged()), 1, 2000)
			})
		})
	}
}

func TestADeletedQueueIsConsumedAgainOnceItIsBack(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.start(consumer.Worker{Handler: w.returns(nil)})
		w.pass(time.Second)
		w.sqs.DeleteQueue("orders")
		w.pass(20 * time.Second)
		w.expectLogged("the queue no longer exists", 1)
		w.queue = w.sqs.CreateQueue(standardQueue)
		w.send("", "a")
		w.pass(11 * time.Second)
		w.expectAllDoneOnce(1)
	})
}

func TestExpiredCredentialsAreFetchedAgain(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		var key atomic.Value
		key.Store("old")
		config := w.config(consumer.Worker{Handler: w.returns(nil)})
		config.SQS = w.sqs.Client(func(o *sqs.Options) {
			o.Credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
				return aws.Credentials{AccessKeyID: key.Load().(string), SecretAccessKey: "dummy"}, nil
			}))
		})
		w.startWith(config)
		w.pass(time.Second)
		key.Store("new")
		w.sqs.SetFault(func(r fakesqs.Request) fakesqs.Fault {
			if r.AccessKey == "old" {
				return fakesqs.Fault{Code: "ExpiredToken"}
			}
			return fakesqs.Fault{}
		})
		w.pass(10 * time.Second)
		w.send("", "a")
		w.pass(time.Second)
		w.expectAllDoneOnce(1)
	})
}

func TestADeleteThatFailsIsRepeatedUnderItsLease(t *testing.T) {
	for name, fault := range map[string]fakesqs.Fault{
		"one entry":  {FailEntries: []int{0}},
		"whole call": {Code: "RequestThrottled"},
		"bad token":  {Code: "InvalidClientTokenId", Status: 403},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, standardQueue, func(w *world) {
				w.failing(fault, "DeleteMessageBatch")
				w.sendMany("", 10)
				w.start(consumer.Worker{Handler: w.returns(nil)})
				w.pass(10 * time.Second)
				w.sqs.SetFault(nil)
				w.pass(11 * time.Second)
				w.expectAllDoneOnce(10)
			})
		})
	}
}

func TestACopyThatFailsNeverDeletesItsOriginal(t *testing.T) {
	inWorld(t, fakesqs.QueueConfig{Name: "orders", MaxReceiveCount: 100}, func(w *world) {
		w.failing(fakesqs.Fault{FailEntries: []int{0}}, "SendMessageBatch")
		w.send("", "a")
		w.start(consumer.Worker{Handler: w.returns(consumer.Permanent(errDown))})
		w.pass(5 * time.Minute)
		equal(w, "messages kept", w.queue.Depth().Total(), 1)
	})
}

func TestADamagedMessageDoesNotCostTheRestOfItsReceive(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.failingOnce(fakesqs.Fault{CorruptMD5: true}, "ReceiveMessage")
		w.sendEach("damaged", "whole")
		w.start(consumer.Worker{Handler: w.returns(nil)})
		w.pass(time.Second)
		sameList(w, "runs", w.ranBodies(), "whole")
		w.pass(2 * time.Second)
		w.expectAllDoneOnce(2)
	})
}

type roundTripper struct{ sqs.HTTPClient }

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r.Do(request) }

func TestAShortTimeoutOnTheUsersClientAbandonsNoPoll(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		config := w.config(consumer.Worker{Handler: w.returns(nil)})
		config.SQS = w.sqs.Client(func(o *sqs.Options) {
			o.HTTPClient = &http.Client{Transport: roundTripper{o.HTTPClient}, Timeout: time.Second}
		})
		w.startWith(config)
		w.pass(3 * time.Second)
		w.send("", "a")
		w.pass(time.Minute)
		equal(w, "receives", w.allRuns()[0].ReceiveCount, 1)
	})
}

func TestMessagesThatWaitForTheRateLimitAreNotReportedAsRunning(t *testing.T) {
	inWorld(t, standardQueue, func(w *world) {
		w.sendMany("", 5)
		w.start(consumer.Worker{Handler: w.returns(nil), RateLimit: &consumer.RateLimit{PerSecond: 0.01}})
		w.pass(10 * time.Second)
		loads := w.eventsOf(consumer.EventLoad)
		last := loads[len(loads)-1]
		sameList(w, "running and waiting", []int{last.Running, last.Waiting}, 0, 4)
	})
}
