// Package fakesqs is an SQS that runs inside the process, beneath the real SDK
// client. It serves the demo, the tests and the benchmarks.
//
// Where SQS may do one of several things, it does the one that is hardest on a
// consumer: an abandoned poll still takes messages, and a delete with a stale
// handle reports success and deletes nothing. It checks no signatures, enforces
// no request quotas, and delivers the oldest visible message first.
package fakesqs

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Server is one SQS account. It is safe for concurrent use.
type Server struct {
	closed  chan struct{}
	serving sync.WaitGroup

	// mu also guards every queue, since a redrive changes two at once.
	// Decoding, checksums and encoding happen outside it.
	mu        sync.Mutex
	queues    map[string]*Queue
	sequence  uint64
	requests  Counts
	latency   time.Duration
	fault     func(Request) Fault
	listeners []*http.Server
}

// New returns a server with no queues. It starts no goroutine, and follows
// virtual time when it is made inside a synctest bubble.
func New() *Server {
	return &Server{closed: make(chan struct{}), queues: map[string]*Queue{}, requests: Counts{}}
}

// Listen serves on a free loopback port until Close, and returns the endpoint.
func (s *Server) Listen() (url string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return "", http.ErrServerClosed
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("start the embedded SQS: %w", err)
	}
	server := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	s.listeners = append(s.listeners, server)
	s.serving.Go(func() { _ = server.Serve(listener) })
	return "http://" + listener.Addr().String(), nil
}

// Close ends all polls and listeners, and waits for them. The queues can still
// be inspected afterwards.
func (s *Server) Close() {
	s.mu.Lock()
	if !s.isClosed() {
		close(s.closed)
	}
	listeners := s.listeners
	s.mu.Unlock()

	for _, listener := range listeners {
		_ = listener.Close()
	}
	s.serving.Wait()
}

func (s *Server) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

// QueueConfig describes a queue for [Server.CreateQueue].
type QueueConfig struct {
	// Name makes a FIFO queue if it ends in ".fifo".
	Name string
	// Visibility is 30 s by default. A negative value means a real zero.
	Visibility time.Duration
	// MaxReceiveCount, if positive, also makes and wires the dead-letter queue
	// NAME-dlq or NAME-dlq.fifo.
	MaxReceiveCount int
	// Retention is 4 days by default. The dead-letter queue keeps 14 days.
	Retention time.Duration
	// Delay is zero by default.
	Delay time.Duration
}

// CreateQueue makes a queue, or reconfigures the one of that name.
func (s *Server) CreateQueue(cfg QueueConfig) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()

	set := defaultSettings()
	set.visibility = max(0, cmp.Or(cfg.Visibility, set.visibility))
	set.retention = cmp.Or(cfg.Retention, set.retention)
	set.delay = cfg.Delay
	if cfg.MaxReceiveCount > 0 {
		base := strings.TrimSuffix(cfg.Name, fifoSuffix)
		set.deadLetter = base + "-dlq" + cfg.Name[len(base):]
		set.maxReceiveCount = cfg.MaxReceiveCount
		s.ensureQueue(set.deadLetter).settings.retention = maxRetention
	}
	q := s.ensureQueue(cfg.Name)
	q.settings = set
	return q
}

func (s *Server) ensureQueue(name string) *Queue {
	if s.queues[name] == nil {
		s.queues[name] = newQueue(s, name)
	}
	return s.queues[name]
}

// Queue returns the queue of that name, or nil.
func (s *Server) Queue(name string) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues[name]
}

// DeleteQueue removes a queue and its messages, and fails its waiting polls.
func (s *Server) DeleteQueue(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := s.queues[name]; q != nil {
		q.destroy()
	}
}

// Counts holds a number of requests by action, such as "ReceiveMessage".
type Counts map[string]int

// Total is the sum over all actions.
func (c Counts) Total() int {
	total := 0
	for _, n := range c {
		total += n
	}
	return total
}

// Requests counts the requests that have arrived, refused ones too.
func (s *Server) Requests() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.requests)
}

// Polling counts the long polls now waiting, abandoned ones too.
func (s *Server) Polling() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := 0
	for _, q := range s.queues {
		n += q.polls.Len()
	}
	return n
}
