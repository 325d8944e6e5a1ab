package consumer_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer"
)

type jsonOrder struct {
	Note  string          `json:"note"`
	Cents int8            `json:"cents"`
	Due   time.Time       `json:"due"`
	Lines map[string]int8 `json:"lines"`
	Seats map[int]bool    `json:"seats"`
}

func TestJSONDecodesEachBodyAfresh(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		got := make(chan jsonOrder, 2)
		r.consume(nil, consumer.Queue{Workers: []consumer.Worker{{
			Handler: consumer.JSON(func(_ context.Context, _ *consumer.Message, o *jsonOrder) error { got <- *o; return nil }),
		}}})
		note := strings.Repeat("é", (1<<20-len(`{"note":""}`))/2)
		r.deliver(consumer.Outgoing{Body: []byte(`{"note":"` + note + `"}`)})
		r.deliver(consumer.Outgoing{Body: []byte(" {\"cents\": 5, \"unknown\": 1}\r\n")})
		if first, second := <-got, <-got; first.Note != note || second.Note != "" || second.Cents != 5 {
			t.Errorf("got a note of %d bytes, and then %+v", len(first.Note), second)
		}
		if left := r.queue.Depth().Total(); left != 0 {
			t.Errorf("%d messages were not deleted", left)
		}
	})
}

func TestAnUndecodableBodyIsDeadLetteredUnquotedAndTripsNothing(t *testing.T) {
	for name, c := range map[string]struct{ body, reason string }{
		"text":            {"card 4111", "invalid JSON at byte 1"},
		"cut short":       {`{"note":"4111`, "invalid JSON at byte 13"},
		"two values":      {`{} 4111`, "invalid JSON at byte 4"},
		"null":            {" null\n", "is null"},
		"an array":        {`[4111]`, "does not fit consumer_test.jsonOrder"},
		"overflow":        {`{"cents":4111}`, "field cents does not fit int8"},
		"in a map":        {`{"lines":{"4111":"4111"}}`, "field lines does not fit int8"},
		"a map's key":     {`{"seats":{"x4111":true}}`, "field seats does not fit int"},
		"its own decoder": {`{"due":"4111"}`, "*time.ParseError"},
		"deep nesting":    {strings.Repeat("[", 500_000), "invalid JSON at byte 10001"},
	} {
		t.Run(name, func(t *testing.T) {
			withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
				r.consume(breaker.NewMemoryStore(), consumer.Queue{Workers: hairTriggerWorker(
					consumer.JSON(func(context.Context, *consumer.Message, jsonOrder) error { return errors.New("called") }),
				)})
				r.deliver(consumer.Outgoing{Body: []byte(c.body)})
				if reason := r.deadLetterReason(c.body); !strings.Contains(reason, c.reason) || strings.Contains(reason, "4111") {
					t.Errorf("the reason is %q; want %q, and nothing from the body", reason, c.reason)
				}
				r.wantNoTrip()
			})
		})
	}
}

func TestAJSONHandlersOwnErrorCounts(t *testing.T) {
	withProducerRig(t, "orders", func(t *testing.T, r *producerRig) {
		r.consume(breaker.NewMemoryStore(), consumer.Queue{Workers: hairTriggerWorker(
			consumer.JSON(func(context.Context, *consumer.Message, jsonOrder) error { return errors.New("down") }),
		)})
		r.deliver(consumer.Outgoing{JSON: jsonOrder{}})
		if changes := r.eventsOf(consumer.EventBreaker); changes[len(changes)-1].State != breaker.Open || r.queue.Depth().Total() != 1 {
			t.Errorf("want an open breaker and the message kept; got %+v and %+v", changes, r.queue.Depth())
		}
	})
}
