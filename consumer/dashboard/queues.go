package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"golang.org/x/sync/errgroup"

	"github.com/sqsbreaker/sqsbreaker/internal/presence"
	"github.com/sqsbreaker/sqsbreaker/internal/sqsx"
)

const (
	// SQS charges for each reading, and its counts are approximate anyway.
	queuesInterval  = 5 * time.Second
	parallelLookups = 8
)

// queue is one reading of a queue. It has either a depth or a problem, or neither without an SQS client.
type queue struct {
	Name       string `json:"name"`
	URL        string `json:"url,omitempty"`
	Depth      *depth `json:"depth,omitempty"`
	DeadLetter *queue `json:"dead_letter,omitempty"`
	Problem    string `json:"problem,omitempty"`

	deadLetter sqsx.Ref
}

type depth struct {
	Visible  int `json:"visible"`
	InFlight int `json:"in_flight"`
	Delayed  int `json:"delayed"`
}

// queueReader takes one reading at a time.
type queueReader struct {
	client     *sqs.Client
	configured []sqsx.Ref
	reported   []sqsx.Ref // kept while Redis is away

	mu       sync.Mutex
	urls     map[sqsx.Ref]string
	readings map[string]func() queue // of this round, by URL, since one queue can be named in several ways
}

func newQueueReader(client *sqs.Client, names []string) (*queueReader, error) {
	r := &queueReader{client: client, urls: map[sqsx.Ref]string{}}
	var errs []error
	if client == nil && len(names) > 0 {
		errs = append(errs, errors.New("dashboard: SQS is required to show Queues"))
	}
	for i, name := range names {
		ref, err := sqsx.ParseRef(name)
		if err != nil {
			errs = append(errs, fmt.Errorf("dashboard: Queues[%d]: %w", i, err))
		}
		r.configured = append(r.configured, ref)
	}
	return r, errors.Join(errs...)
}

// following returns a function that reads the configured queues and those that the fleet consumes.
func (r *queueReader) following(fleet *shared[fleetView]) func(context.Context) []queue {
	return func(ctx context.Context) []queue {
		// A hung Redis must leave time for SQS.
		fleetCtx, cancel := context.WithTimeout(ctx, readTimeout/2)
		defer cancel()
		if f, err := fleet.get(fleetCtx); err == nil && f.Processes != nil {
			r.reported = consumedBy(f.Processes)
		}
		return r.read(ctx, slices.Concat(r.configured, r.reported))
	}
}

func consumedBy(processes []presence.Process) []sqsx.Ref {
	refs := map[sqsx.Ref]bool{}
	for _, p := range processes {
		for _, w := range p.Workers {
			if ref, err := sqsx.ParseRef(cmp.Or(w.QueueURL, w.Queue)); err == nil {
				refs[ref] = true
			}
		}
	}
	return slices.Collect(maps.Keys(refs))
}

func (r *queueReader) read(ctx context.Context, refs []sqsx.Ref) []queue {
	r.readings = map[string]func() queue{}
	queues := make([]queue, len(refs))
	var group errgroup.Group
	group.SetLimit(parallelLookups)
	for i, ref := range refs {
		group.Go(func() error {
			q := r.describe(ctx, ref)
			if q.deadLetter.Name != "" {
				q.DeadLetter = new(r.describe(ctx, q.deadLetter))
			}
			queues[i] = q
			return nil
		})
	}
	_ = group.Wait() // each queue carries its own problem

	order := func(a, b queue) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.URL, b.URL)) }
	slices.SortFunc(queues, order)
	return slices.CompactFunc(queues, func(a, b queue) bool { return order(a, b) == 0 })
}

func (r *queueReader) describe(ctx context.Context, ref sqsx.Ref) queue {
	if r.client == nil {
		return queue{Name: ref.Name}
	}
	url, err := r.locate(ctx, ref)
	if err != nil {
		return queue{Name: ref.Name, Problem: err.Error()}
	}
	r.mu.Lock()
	reading := r.readings[url]
	if reading == nil {
		reading = sync.OnceValue(func() queue { return r.measure(ctx, ref.Name, url) })
		r.readings[url] = reading
	}
	r.mu.Unlock()
	return reading()
}

// locate remembers URLs, which would otherwise double the requests.
func (r *queueReader) locate(ctx context.Context, ref sqsx.Ref) (string, error) {
	r.mu.Lock()
	url, known := r.urls[ref]
	r.mu.Unlock()
	if known {
		return url, nil
	}
	url, err := ref.URL(ctx, r.client)
	if err == nil {
		r.mu.Lock()
		r.urls[ref] = url
		r.mu.Unlock()
	}
	return url, err
}

func (r *queueReader) measure(ctx context.Context, name, url string) queue {
	var found sqsx.Queue
	ref, err := sqsx.ParseRef(url)
	if err == nil {
		found, err = sqsx.Describe(ctx, r.client, ref)
	}
	if err != nil {
		return queue{Name: name, URL: url, Problem: err.Error()}
	}
	return queue{
		Name: name, URL: url, deadLetter: found.DeadLetter,
		Depth: &depth{Visible: found.Visible, InFlight: found.InFlight, Delayed: found.Delayed},
	}
}
