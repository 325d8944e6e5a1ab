package fakesqs_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

func TestARefusalHasItsCodeAndStatusAndDoesNothing(t *testing.T) {
	for name, status := range map[string]int{"AccessDenied": 403, "RequestThrottled": 400, "InternalError": 500, "ExpiredToken": 403} {
		r := newRig(t, standard)
		r.fill("", "a")
		r.always(fakesqs.Fault{Code: name})
		_, err := r.tryReceive(0)
		equal(t, "code", code(err), name)
		if response, ok := errors.AsType[*http.ResponseError](err); !ok || response.HTTPStatusCode() != status {
			t.Errorf("got %v, want status %d", err, status)
		}
		equal(t, "depth", r.Depth(), fakesqs.Depth{Visible: 1})
		equal(t, "requests", r.server.Requests().Total(), 1)
	}
}

func TestAFaultIsToldOfItsRequest(t *testing.T) {
	r := newRig(t, standard)
	var got fakesqs.Request
	r.server.SetFault(func(request fakesqs.Request) fakesqs.Fault {
		got = request
		r.Depth() // would deadlock under the server's lock
		return fakesqs.Fault{}
	})
	r.expect(0)
	equal(t, "request", got, fakesqs.Request{Action: "ReceiveMessage", Queue: "orders", Entries: 10, AccessKey: "test"})
}

func TestLatencySurroundsTheAction(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		r.fill("", "a")
		r.server.SetLatency(2 * time.Second)
		r.always(fakesqs.Fault{Delay: 5 * time.Second})
		start := time.Now()
		r.expect(0, "a")
		equal(t, "round trip", time.Since(start), 7*time.Second)
		equal(t, "visible again", r.Messages()[0].VisibleAt.Sub(start), 36*time.Second)
	})
}

func TestARepeatedReceiveStrandsItsFirstBatch(t *testing.T) {
	r := newRig(t, standard)
	r.fill("", "a")
	r.always(fakesqs.Fault{Repeat: true})
	r.expect(0)
	equal(t, "depth", r.Depth(), fakesqs.Depth{InFlight: 1})
}

func TestFailedEntriesAreNotDone(t *testing.T) {
	for _, senderFault := range []bool{false, true} {
		r := newRig(t, standard)
		r.fill("", "a", "b", "c")
		messages := r.expect(0, "a", "b", "c")
		r.always(fakesqs.Fault{FailEntries: []int{1}, SenderFault: senderFault})
		out, err := r.deleteBatch(messages)
		if err != nil || len(out.Failed) != 1 || len(r.Messages()) != 1 {
			t.Fatalf("got %v, %v, with %v left", out, err, r.Messages())
		}
		equal(t, "id", *out.Failed[0].Id, "1")
		equal(t, "sender fault", out.Failed[0].SenderFault, senderFault)
		equal(t, "left", r.Messages()[0].Body, "b")
	}
}

func TestADuplicateArrivesOnceMore(t *testing.T) {
	r := newRig(t, standard)
	r.fill("", "a")
	r.always(fakesqs.Fault{Duplicate: true})
	first := r.expect(0, "a")[0]
	equal(t, "delete", r.delete(first), nil)
	equal(t, "id", *r.expect(0, "a")[0].MessageId, *first.MessageId)
	r.expect(0)
}

func TestTheSDKRejectsACorruptChecksum(t *testing.T) {
	r := newRig(t, standard)
	r.fill("", "a")
	r.always(fakesqs.Fault{CorruptMD5: true})
	if _, err := r.tryReceive(0); !strings.Contains(code(err), "checksum") {
		t.Errorf("got %v, want a checksum error", err)
	}
}

func overEachTransport(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("memory", func(t *testing.T) { test(t, newRig(t, fifo)) })
	t.Run("loopback", func(t *testing.T) {
		r := newRig(t, fifo)
		url, err := r.server.Listen()
		if err != nil {
			t.Fatal(err)
		}
		r.client = fakesqs.NewClient(url, noRetries)
		test(t, r)
	})
}

func TestTheSDKRetriesALostReplyAndGetsTheSameRun(t *testing.T) {
	overEachTransport(t, func(t *testing.T, r *rig) {
		r.fill("g", "a")
		r.server.SetFault(func(fakesqs.Request) fakesqs.Fault {
			return fakesqs.Fault{LoseReply: r.server.Requests().Total() == 1}
		})
		in := r.poll(0)
		in.ReceiveRequestAttemptId = new("attempt")
		out, err := r.client.ReceiveMessage(t.Context(), in, func(o *sqs.Options) { o.RetryMaxAttempts = 3 })
		if err != nil || len(out.Messages) != 1 || r.server.Requests().Total() < 2 {
			t.Fatalf("got %v, %v after %v", out, err, r.server.Requests())
		}
		equal(t, "receives", out.Messages[0].Attributes[string(types.MessageSystemAttributeNameApproximateReceiveCount)], "1")
	})
}

func TestAHungRequestDoesNothing(t *testing.T) {
	overEachTransport(t, func(t *testing.T, r *rig) {
		r.fill("g", "a")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r.server.SetFault(func(fakesqs.Request) fakesqs.Fault {
			cancel()
			return fakesqs.Fault{Hang: true}
		})
		if _, err := r.client.ReceiveMessage(ctx, r.poll(0)); err == nil {
			t.Error("want an error")
		}
		r.server.Close()
		equal(t, "depth", r.Depth(), fakesqs.Depth{Visible: 1})
	})
}

func TestCloseEndsPollsAndRefusesNewRequests(t *testing.T) {
	overEachTransport(t, func(t *testing.T, r *rig) {
		arrived, ended := make(chan struct{}), make(chan struct{})
		r.server.SetFault(func(fakesqs.Request) fakesqs.Fault {
			close(arrived)
			return fakesqs.Fault{}
		})
		go func() {
			defer close(ended)
			_, _ = r.tryReceive(20)
		}()
		<-arrived
		r.server.Close()
		equal(t, "polls", r.server.Polling(), 0)
		<-ended
		if _, err := r.tryReceive(0); err == nil {
			t.Error("want an error from a closed server")
		}
	})
}
