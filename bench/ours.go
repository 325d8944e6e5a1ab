package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

// runOurs is sqsbreaker with stock clients and a Redis breaker on each worker.
func runOurs(ctx context.Context, s spec, handle handler) error {
	rdb := redis.NewClient(&redis.Options{Addr: s.Redis})
	defer rdb.Close()

	cfg := consumer.Config{
		SQS:    fakesqs.NewClient(s.SQS),
		Store:  breaker.NewRedisStore(rdb),
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	for _, url := range s.Queues {
		queue := consumer.Queue{Name: url}
		for _, worker := range s.Workers {
			queue.Workers = append(queue.Workers, consumer.Worker{
				Type:        worker,
				Concurrency: s.Slots,
				Breaker:     &breaker.Config{FailureLimit: s.FailureLimit, ResetTimeout: s.ResetTimeout},
				Handler: func(_ context.Context, m *consumer.Message) error {
					return handle(string(m.Body[:headerLength]))
				},
			})
		}
		cfg.Queues = append(cfg.Queues, queue)
	}
	c, err := consumer.New(cfg)
	if err != nil {
		return err
	}
	return c.Run(ctx)
}
