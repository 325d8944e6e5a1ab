package consumertest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/consumer/consumertest"
)

// Three failures open the breaker, and after a minute one probe closes it.
func Example() {
	var t *testing.T // that of your test
	synctest.Test(t, func(t *testing.T) {
		h := consumertest.Start(t, ordersConfig(failFirstAttempt))
		for range 3 {
			h.Send("orders", consumer.Outgoing{Type: "charge", JSON: 500})
		}
		if h.State("orders/charge") != breaker.Open {
			t.Fatal("want it open after three failures")
		}
		h.Advance(time.Minute + time.Second)
		if h.State("orders/charge") != breaker.Closed || !h.Runs()[3].Probe {
			t.Fatal("want it closed by a probe")
		}
	})
}

func ordersConfig(charge consumer.Handler) consumer.Config {
	return consumer.Config{Queues: []consumer.Queue{{Name: "orders", Workers: []consumer.Worker{{
		Type: "charge", Handler: charge, Breaker: &breaker.Config{FailureLimit: 3, ResetTimeout: time.Minute},
	}}}}}
}

func failFirstAttempt(_ context.Context, m *consumer.Message) error {
	if m.Attempt == 1 {
		return errors.New("payments is down")
	}
	return nil
}
