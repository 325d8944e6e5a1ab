package main

import (
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/sony/gobreaker/v2"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const workerAttribute = "worker"

// tunedClient gives a peer the transport that sqsbreaker sets up for itself: a
// large connection pool, and no lost replies.
func tunedClient(s spec) *sqs.Client {
	client, _ := sqsx.Tune(fakesqs.NewClient(s.SQS))
	return client
}

// withLocalBreakers puts handle behind one in-process breaker for each worker.
func withLocalBreakers(s spec, handle handler) func(worker, header string) error {
	breakers := map[string]*gobreaker.CircuitBreaker[struct{}]{}
	for _, worker := range s.Workers {
		breakers[worker] = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
			Timeout:     s.ResetTimeout,
			ReadyToTrip: func(c gobreaker.Counts) bool { return int(c.ConsecutiveFailures) >= s.FailureLimit },
		})
	}
	return func(worker, header string) error {
		_, err := breakers[worker].Execute(func() (struct{}, error) { return struct{}{}, handle(header) })
		return err
	}
}
