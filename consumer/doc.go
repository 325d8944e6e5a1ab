// Package consumer consumes Amazon SQS queues behind circuit breakers that a
// whole fleet shares.
//
// A [Consumer] polls its queues and gives each message to the [Worker] for its
// type. A handler that returns nil deletes the message; one that fails leaves it
// for SQS to deliver again. While a worker's breaker is open, its messages wait
// without spending receives, so an outage does not fill the dead-letter queue.
//
// Delivery is at least once, as on SQS itself: make handlers idempotent, with
// [Message.ID] as the key.
package consumer
