package main

import (
	"context"
	"sync"

	mill "github.com/ThreeDotsLabs/watermill"
	millsqs "github.com/ThreeDotsLabs/watermill-aws/sqs"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// runWatermill has one subscription for each slot, since a subscription delivers
// one message at a time. It reads them directly, which spares it the router's cost.
func runWatermill(ctx context.Context, s spec, handle handler) error {
	tuned := tunedClient(s).Options()
	subscriber, err := millsqs.NewSubscriber(millsqs.SubscriberConfig{
		AWSConfig:        aws.Config{Region: tuned.Region, Credentials: tuned.Credentials, BaseEndpoint: tuned.BaseEndpoint},
		OptFns:           []func(*sqs.Options){func(o *sqs.Options) { o.HTTPClient = tuned.HTTPClient }},
		QueueUrlResolver: millsqs.TransparentUrlResolver{},
	}, mill.NopLogger{})
	if err != nil {
		return err
	}
	defer subscriber.Close()

	var slots sync.WaitGroup
	for _, url := range s.Queues {
		guarded := withLocalBreakers(s, handle)
		for range s.Slots * len(s.Workers) {
			messages, err := subscriber.Subscribe(ctx, url)
			if err != nil {
				return err
			}
			slots.Go(func() {
				for m := range messages {
					if guarded(m.Metadata.Get(workerAttribute), string(m.Payload[:headerLength])) == nil {
						m.Ack()
					} else {
						m.Nack()
					}
				}
			})
		}
	}
	slots.Wait()
	return nil
}
