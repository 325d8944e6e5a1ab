package fakesqs_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

func TestAPollWakesAtTheMomentAMessageIsDeliverable(t *testing.T) {
	inBubble(t, fakesqs.QueueConfig{Name: "orders", Visibility: 7 * time.Second, Delay: 3 * time.Second}, func(t *testing.T, r *rig) {
		start := time.Now()
		time.AfterFunc(time.Second, func() { r.fill("", "a") })
		r.expect(20, "a")
		equal(t, "after the delay", time.Since(start), 4*time.Second)

		m := r.expect(20, "a")[0]
		equal(t, "after the visibility timeout", time.Since(start), 11*time.Second)

		time.AfterFunc(time.Second, func() { equal(t, "release", r.change(m, 0), nil) })
		m = r.expect(20, "a")[0]
		equal(t, "after the release", time.Since(start), 12*time.Second)

		equal(t, "delete", r.delete(m), nil)
		r.expect(20)
		equal(t, "after an empty poll", time.Since(start), 32*time.Second)
	})
}

func TestADeleteWakesThePollThatWaitsForItsGroup(t *testing.T) {
	inBubble(t, fifo, func(t *testing.T, r *rig) {
		r.fill("g", "1")
		head := r.expect(0, "1")[0]
		r.fill("g", "2")
		start := time.Now()
		time.AfterFunc(time.Second, func() { equal(t, "delete", r.delete(head), nil) })
		r.expect(20, "2")
		equal(t, "wait", time.Since(start), time.Second)
	})
}

func TestOneMessageEndsOnePoll(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		for range 50 {
			go func() { _, _ = r.tryReceive(20) }()
		}
		synctest.Wait()
		r.fill("", "a")
		synctest.Wait()
		equal(t, "polls", r.server.Polling(), 49)
	})
}

func TestAnAbandonedPollStillTakesAMessage(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := r.client.ReceiveMessage(ctx, r.poll(20)); err == nil {
			t.Fatal("want the caller to give up")
		}
		synctest.Wait()
		equal(t, "polls", r.server.Polling(), 1)
		r.fill("", "a")
		equal(t, "depth", r.Depth(), fakesqs.Depth{InFlight: 1})
		equal(t, "receives", r.Messages()[0].ReceiveCount, 1)
	})
}

func TestDeletingAQueueFailsItsPolls(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, func() { r.server.DeleteQueue("orders") })
		_, err := r.tryReceive(20)
		equal(t, "poll", code(err), "AWS.SimpleQueueService.NonExistentQueue")
		equal(t, "queue", r.server.Queue("orders"), nil)
	})
}

func TestVisibilityStopsTwelveHoursAfterTheReceive(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		r.fill("", "a")
		m := r.expect(0, "a")[0]
		equal(t, "first change", r.change(m, 12*time.Hour), nil)
		time.Sleep(11 * time.Hour)
		equal(t, "past the cap", code(r.change(m, time.Hour+time.Second)), "InvalidParameterValue")
		equal(t, "up to the cap", r.change(m, time.Hour), nil)
	})
}

func TestAQueueWithZeroVisibilityGivesAMessageOnceAReceive(t *testing.T) {
	inBubble(t, fakesqs.QueueConfig{Name: "orders", Visibility: -1}, func(_ *testing.T, r *rig) {
		r.fill("", "a")
		r.expect(0, "a")
		r.expect(0, "a")
	})
}

func TestAStaleHandleDeletesNothing(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		r.fill("", "a")
		stale := r.expect(0, "a")[0]
		time.Sleep(30 * time.Second)
		r.expect(0, "a")
		equal(t, "delete", r.delete(stale), nil)
		equal(t, "change", code(r.change(stale, 0)), "InvalidParameterValue")
		equal(t, "depth", r.Depth(), fakesqs.Depth{InFlight: 1})
	})
}

func TestRetentionRemovesAHeldMessageWithoutDeadLettering(t *testing.T) {
	inBubble(t, fakesqs.QueueConfig{Name: "orders", Retention: time.Hour, MaxReceiveCount: 1}, func(t *testing.T, r *rig) {
		r.fill("", "a")
		equal(t, "change", r.change(r.expect(0, "a")[0], 2*time.Hour), nil)
		time.Sleep(time.Hour - time.Second)
		equal(t, "before", r.Depth().Total(), 1)
		time.Sleep(time.Second)
		equal(t, "after", r.Depth().Total()+r.DeadLetter().Depth().Total(), 0)
	})
}

func TestRedriveNeedsAReceiveAndWakesTheDeadLetterQueue(t *testing.T) {
	inBubble(t, fakesqs.QueueConfig{Name: "orders.fifo", MaxReceiveCount: 1}, func(t *testing.T, r *rig) {
		r.fill("g", "head", "tail")
		r.expect(0, "head", "tail")
		time.Sleep(time.Hour)
		equal(t, "with no receive", r.Depth(), fakesqs.Depth{Visible: 2})

		dead := *r
		dead.url = new(r.server.Queue("orders-dlq.fifo").URL())
		start := time.Now()
		time.AfterFunc(time.Second, func() { _, _ = r.tryReceive(0) })
		m := dead.expect(20, "head", "tail")[0]
		equal(t, "wait", time.Since(start), time.Second)
		equal(t, "source", m.Attributes["DeadLetterQueueSourceArn"], r.ARN())
	})
}

func TestDeduplicationLastsFiveMinutes(t *testing.T) {
	inBubble(t, fifo, func(t *testing.T, r *rig) {
		m := fakesqs.Message{Body: "a", GroupID: "g", DeduplicationID: "same"}
		id := r.Send(m)
		time.Sleep(5*time.Minute - time.Second)
		equal(t, "id of the repeat", r.Send(m), id)
		equal(t, "within", r.Depth().Total(), 1)
		time.Sleep(time.Second)
		r.Send(m)
		equal(t, "after", r.Depth().Total(), 2)
	})
}

func TestPollsComeBackEmptyAtTheInFlightCap(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		for range 120_001 {
			r.fill("", "a")
		}
		r.PutInFlight(119_999)
		last := r.expect(20, "a")[0]
		r.expect(20)
		_, err := r.tryReceive(0)
		equal(t, "short poll", code(err), "OverLimit")
		equal(t, "delete", r.delete(last), nil)
		r.expect(1, "a")
	})
}

func TestFIFOGroupsFinishInOrderWhateverHappensToTheirRuns(t *testing.T) {
	inBubble(t, fifo, func(t *testing.T, r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		pending := map[string][]string{}
		for i := range 300 {
			group, body := strconv.Itoa(random.IntN(12)), strconv.Itoa(i)
			pending[group] = append(pending[group], body)
			r.fill(group, body)
		}
		for polls := 0; r.Depth().Total() > 0; polls++ {
			messages, err := r.tryReceive(20)
			if err != nil || polls > 1000 {
				t.Fatalf("poll %d: %v, with %+v left", polls, err, r.Depth())
			}
			stopped := map[string]bool{}
			for _, m := range messages {
				group := m.Attributes["MessageGroupId"]
				if stopped[group] = stopped[group] || random.IntN(4) == 0; stopped[group] {
					equal(t, "change", r.change(m, time.Duration(random.IntN(3))*time.Second), nil)
					continue
				}
				equal(t, "next of group "+group, *m.Body, pending[group][0])
				equal(t, "delete", r.delete(m), nil)
				pending[group] = pending[group][1:]
			}
		}
	})
}

func TestQueuesAreManagedThroughTheProtocol(t *testing.T) {
	inBubble(t, standard, func(t *testing.T, r *rig) {
		create := func(name string, attributes map[string]string) string {
			_, err := r.client.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
			return code(err)
		}
		equal(t, "new", create("b", nil), "")
		equal(t, "same again", create("orders", map[string]string{"VisibilityTimeout": "30"}), "")
		equal(t, "different", create("orders", map[string]string{"VisibilityTimeout": "5"}), "QueueAlreadyExists")
		equal(t, "suffix alone", create("c.fifo", nil), "InvalidParameterValue")
		equal(t, "out of range", create("c", map[string]string{"DelaySeconds": "901"}), "InvalidAttributeValue")
		equal(t, "no target", create("c", map[string]string{"RedrivePolicy": `{"deadLetterTargetArn":"x","maxReceiveCount":1}`}), "InvalidParameterValue")

		var listed []string
		for pages := sqs.NewListQueuesPaginator(r.client, &sqs.ListQueuesInput{MaxResults: new(int32(1))}); pages.HasMorePages(); {
			page, err := pages.NextPage(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			listed = append(listed, page.QueueUrls...)
		}
		if want := []string{r.server.Queue("b").URL(), r.URL()}; !slices.Equal(listed, want) {
			t.Errorf("listed %v, want %v", listed, want)
		}

		_, err := r.client.SetQueueAttributes(t.Context(), &sqs.SetQueueAttributesInput{QueueUrl: r.url, Attributes: map[string]string{"DelaySeconds": "5"}})
		equal(t, "set", err, nil)
		r.fill("", "a")
		equal(t, "depth", r.Depth(), fakesqs.Depth{Delayed: 1})

		_, err = r.client.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: r.url, AttributeNames: []types.QueueAttributeName{"FifoQueue"}})
		equal(t, "FIFO attribute of a standard queue", code(err), "InvalidAttributeName")

		_, err = r.client.PurgeQueue(t.Context(), &sqs.PurgeQueueInput{QueueUrl: r.url})
		equal(t, "purge", err, nil)
		equal(t, "depth", r.Depth().Total(), 0)
	})
}
