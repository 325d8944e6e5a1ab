package consumer

import (
	"context"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sqsbreaker/sqsbreaker/breaker"
)

const (
	defaultDrainTimeout = 25 * time.Second
	defaultPollWait     = 5 * time.Second
	defaultMaxHeld      = 1000
	defaultMaxHeldBytes = 64 << 20
	defaultConcurrency  = 10
	defaultTimeout      = 15 * time.Minute
	defaultBatchSize    = 10
	defaultBatchTimeout = time.Second
	defaultBatchKeys    = 100
)

// Config describes a [Consumer]. Zero values are good defaults.
type Config struct {
	// SQS is required. It needs no tuning, and is not changed.
	SQS *sqs.Client
	// Store holds the breakers and rate limits. It is required if a worker has either.
	Store *breaker.Store
	// Queues are the queues to consume. At least one is required.
	Queues []Queue
	// Middleware wraps every worker's own, the first outermost. Default: none.
	Middleware []Middleware
	// DrainTimeout is how long a stop waits for running handlers before it cancels
	// them. Run returns at most 4 s later. Default: 25 s.
	DrainTimeout time.Duration
	// Logger gets warnings and state changes, never a body. Default: slog.Default().
	Logger *slog.Logger
	// OnEvent is told what happens. It is called concurrently, and holds up the
	// consumer until it returns. Default: none.
	OnEvent func(Event)

	_ [0]func()
}

// Queue describes one SQS queue and its workers.
type Queue struct {
	// Name is the queue's name, URL or ARN. It is required.
	Name string
	// Workers handle the queue's messages. At least one is required.
	Workers []Worker
	// Route names each message's type. Default: its "worker" attribute.
	Route Router
	// UnwrapSNS replaces an SNS envelope by the message and attributes inside it,
	// before routing. Other bodies pass unchanged. Default: off.
	UnwrapSNS bool
	// Payloads fetches the bodies that extended clients put in S3. Default: none,
	// so that a handler sees the pointer.
	Payloads *Payloads
	// PollWait is the length of a long poll, from 1 s to 20 s. A stop waits for
	// polls under way, so it must be shorter than DrainTimeout. Default: 5 s, or
	// half of DrainTimeout if that is less.
	PollWait time.Duration
	// MaxHeld bounds the messages that wait in this process, for a breaker or for
	// a slot. Default: 1,000.
	MaxHeld int
	// MaxHeldBytes bounds their size. Default: 64 MiB.
	MaxHeldBytes int
	// DisableRequeue stops the consumer from replacing an untried message by a copy.
	// Each stop then costs a waiting message one receive, and polling pauses at
	// MaxHeld. FIFO queues never requeue. Default: requeue is on.
	DisableRequeue bool

	_ [0]func()
}

// Worker describes how one type of message is handled.
type Worker struct {
	// Type is the type of message that the worker takes. Default: "", which takes
	// whatever no other worker of the queue does.
	Type string
	// Handler handles one message. Either it or Batch is required.
	Handler Handler
	// Batch handles messages in groups.
	Batch *Batch
	// Middleware wraps the handler, the first outermost. Default: none.
	Middleware []Middleware
	// Concurrency is how many handlers may run at once in this process. Default: 10.
	Concurrency int
	// Timeout ends the handler's context. Default: 15 minutes.
	Timeout time.Duration
	// Breaker guards the handler. Its Name defaults to "queue/type", and workers
	// that give the same Name share one circuit. Default: no breaker.
	Breaker *breaker.Config
	// RateLimit caps how often the whole fleet calls the handler. Default: no limit.
	RateLimit *RateLimit
	// RetryDelay is how long after a failure the message returns. Default: when the
	// queue's visibility timeout ends.
	RetryDelay time.Duration
	// MaxRetryDelay makes RetryDelay double with each attempt, with jitter, up to
	// this. At most 12 hours. Default: a fixed delay.
	MaxRetryDelay time.Duration
	// MaxAttempts dead-letters a message when this many runs have failed. The queue's
	// maxReceiveCount still applies. Default: that alone.
	MaxAttempts int
	// DeadLetterQueue is the name, URL or ARN of the queue that gets the worker's
	// hopeless messages. Default: that of the queue's redrive policy.
	DeadLetterQueue string

	_ [0]func()
}

// RateLimit caps how often a handler is called across the fleet. A batch is one
// call. Messages wait for their turn under their lease, spending no receive.
type RateLimit struct {
	// Name identifies the quota. Workers that give the same Name share it.
	// Default: "queue/type".
	Name string
	// PerSecond is the number of calls a second. It is required, and may be below 1.
	PerSecond float64
	// Burst is how many calls may start at once after a lull. Default: 1.
	Burst int

	_ [0]func()
}

// Batch gathers a worker's messages by key, and hands them over together. A batch
// takes one slot and is one outcome for the breaker: a success if any of its
// messages succeeded. A probe is a batch of one.
type Batch struct {
	// Handler is required.
	Handler BatchHandler
	// Key says which batch a message joins. It must not change the message, and may
	// be called concurrently. Default: one key for all.
	Key func(*Message) string
	// Size is the most messages in a batch. Default: 10.
	Size int
	// Timeout is how long a batch waits to fill after its first message. Default: 1 s.
	Timeout time.Duration
	// Complete is asked after each message whether the batch should go now. It must
	// be quick, and must not change the messages. Default: none.
	Complete func([]*Message) bool
	// MaxKeys caps the batches that are filling. A message that would start one more
	// is handed back to the queue. Default: 100.
	MaxKeys int

	_ [0]func()
}

// A BatchHandler handles the messages of one key, in the order that they arrived.
// Its error applies to each of them, as a [Handler]'s would, unless it is a [BatchError].
type BatchHandler func(context.Context, []*Message) error
