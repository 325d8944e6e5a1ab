package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

func ExampleBreaker_Do() {
	// For a fleet, use breaker.NewRedisStore(client).
	store := breaker.NewMemoryStore()
	b, err := breaker.New(store, breaker.Config{Name: "payments", FailureLimit: 2, ResetTimeout: time.Hour})
	if err != nil {
		log.Fatal(err)
	}

	for range 3 {
		err := b.Do(context.Background(), func(context.Context) error {
			return errors.New("connection refused")
		})
		if open, ok := errors.AsType[*breaker.OpenError](err); ok {
			fmt.Println("not tried:", open.Reason)
		} else {
			fmt.Println("tried:", err)
		}
	}
	// Output:
	// tried: connection refused
	// tried: connection refused
	// not tried: 2 failures in a row
}

// A declined card shows that the payment service works.
func ExampleBreaker_Do_classify() {
	errDeclined := errors.New("card declined")
	b, err := breaker.New(breaker.NewMemoryStore(), breaker.Config{
		Name:         "payments",
		FailureLimit: 1,
		Classify: func(err error) breaker.Outcome {
			if errors.Is(err, errDeclined) {
				return breaker.Success
			}
			return breaker.Unclassified
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	for range 2 {
		fmt.Println(b.Do(context.Background(), func(context.Context) error { return errDeclined }))
	}
	// Output:
	// card declined
	// card declined
}

// Wait paces a loop that retries until the dependency is back.
func ExampleBreaker_Wait() {
	ctx := context.Background()
	b, err := breaker.New(breaker.NewMemoryStore(), breaker.Config{
		Name: "payments", FailureLimit: 1, ResetTimeout: 10 * time.Millisecond,
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, reply := range []error{errors.New("timeout"), errors.New("timeout"), nil, nil} {
		state, err := b.Wait(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(state, b.Do(ctx, func(context.Context) error { return reply }))
	}
	// Output:
	// closed timeout
	// half-open timeout
	// half-open <nil>
	// closed <nil>
}

func ExampleStore_Apply() {
	status, err := breaker.NewMemoryStore().Apply(context.Background(), "payments", breaker.Order{
		Action: breaker.HoldOpen, Author: "on call", Reason: "database upgrade", For: time.Hour,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State, "-", status.Changes[0].Reason)
	// Output: open - held open by on call: database upgrade
}
