package breaker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// Breaker guards calls to one dependency. It is safe for concurrent use, and needs no closing:
// while idle it has no goroutine and makes no calls.
type Breaker struct {
	cfg    Config
	policy policy
	id     string   // tells this Breaker from every other in the fleet
	local  *circuit // all there is on a memory store; on Redis, the fallback
	link   *link    // nil on a memory store
	scope  scope
	news   announcer

	mu   sync.Mutex // also guards link; taken before the locks of local and news
	view view       // the latest, from Redis or from local
}

// New returns a Breaker on the store's circuit of that name, whatever state it is in. It does no
// I/O, and reports every mistake in cfg at once.
func New(store *Store, cfg Config) (*Breaker, error) {
	if err := errors.Join(store.validate(), cfg.validate()); err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	b := &Breaker{
		cfg:    cfg,
		policy: cfg.policy(),
		id:     newSenderID(),
		local:  store.circuit(cfg.Name),
	}
	b.news = announcer{name: cfg.Name, self: b.id, logger: cfg.Logger, onChange: cfg.OnChange}
	if store.remote == nil {
		b.scope = scope{memory: b.local}
		return b, nil
	}
	store.remote.OfferLogger(cfg.Logger)
	b.link = newLink(b, store.remote)
	b.scope = scope{key: b.link.key}
	return b, nil
}

// Name returns the name of the breaker.
func (b *Breaker) Name() string { return b.cfg.Name }

// Do runs fn if the breaker admits it, records the outcome and returns fn's error. If the breaker
// refuses, the error is an [*OpenError].
//
// An error or a panic is a failure, and so is a probe that is still running at ctx's deadline. An
// error after ctx was cancelled counts as nothing. [Config.Classify] can overrule the rest.
//
// A failure, or the verdict of a probe, has reached the store when Do returns. A success follows
// within about a millisecond; [Breaker.Flush] waits for it.
func (b *Breaker) Do(ctx context.Context, fn func(context.Context) error) error {
	t, err := b.Admit(ctx)
	if err != nil {
		return err
	}
	defer t.awaitRecord()
	if t.probe {
		defer b.endAtDeadline(ctx, t)()
	}

	outcome, cause := Failure, errPanicked // these stand unless fn returns
	defer func() { t.Done(outcome, cause) }()
	err = fn(t.Context(ctx))
	outcome, cause = b.classify(ctx, err), err
	return err
}

var errPanicked = errors.New("the call panicked")

// endAtDeadline keeps a probe that ignores its context from holding up the whole fleet.
func (b *Breaker) endAtDeadline(ctx context.Context, t *Ticket) (stop func()) {
	ended := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(ended)
		if err := ctx.Err(); errors.Is(err, context.DeadlineExceeded) {
			t.Done(b.classify(ctx, err), err)
		}
	})
	return func() {
		if !cancel() {
			<-ended
		}
	}
}

func (b *Breaker) classify(ctx context.Context, err error) Outcome {
	switch {
	case err == nil:
		return Success
	case errors.Is(ctx.Err(), context.Canceled):
		return Ignored
	}
	if b.cfg.Classify != nil {
		if outcome := b.cfg.Classify(err); outcome != Unclassified {
			return outcome
		}
	}
	if errors.Is(err, ErrOpen) {
		return Ignored
	}
	return Failure
}

// Admit asks to make one call. The caller must end the ticket with [Ticket.Done]: until then, a
// probe keeps the rest of the fleet waiting. The error is an [*OpenError], or that of ctx, which
// bounds only the wait for the answer.
func (b *Breaker) Admit(ctx context.Context) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if outer, ok := ctx.Value(b.scope).(*Ticket); ok && !outer.done.Load() {
		return &Ticket{breaker: b, outer: outer}, nil
	}
	if b.link != nil {
		return b.link.admit(ctx)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.decideLocally(nil, 1) == 0 {
		return nil, b.refusal(&b.view)
	}
	return b.ticket(&b.view), nil
}

// Wait blocks until an Admit has a chance, and claims nothing. It returns [Closed], or [HalfOpen]
// when a probe is due and unclaimed. It blocks while a probe runs anywhere, and while ramp-up has
// no room. However many wait, a Breaker asks Redis about four times a second.
func (b *Breaker) Wait(ctx context.Context) (State, error) {
	for ctx.Err() == nil {
		v, err := b.look(ctx)
		if err != nil {
			break
		}
		if !v.refuses(time.Now()) {
			if v.effective() == Closed {
				return Closed, nil
			}
			return HalfOpen, nil
		}
		select {
		case <-v.alarm():
		case <-v.outdated:
		case <-ctx.Done():
		}
	}
	return Open, ctx.Err()
}

// Flush waits until the outcomes so far have gone to the store, and the changes that they caused
// have been announced. If nothing else is using the Breaker, its goroutines have then ended.
func (b *Breaker) Flush(ctx context.Context) error {
	if b.link != nil {
		if err := await(ctx, b.link.flush()); err != nil {
			return err
		}
	}
	return await(ctx, b.news.flush())
}

// look returns a current view, and claims nothing.
func (b *Breaker) look(ctx context.Context) (view, error) {
	if b.link != nil {
		return b.link.look(ctx)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.decideLocally(nil, 0)
	return b.view, nil
}

// decideLocally records outcomes in the local circuit and asks it for admissions. b.mu is held.
func (b *Breaker) decideLocally(outcomes []run, wanted int) (granted int) {
	b.view, granted = b.local.sync(&b.policy, b.id, outcomes, wanted)
	b.news.observe(&b.view)
	return granted
}

func (b *Breaker) refusal(v *view) *OpenError {
	retryAfter := max(time.Until(v.readyAt), time.Nanosecond)
	if v.indefinite {
		retryAfter = min(b.policy.resetTimeout, time.Second)
	}
	return &OpenError{Name: b.cfg.Name, RetryAfter: retryAfter, Reason: v.whyRefused(), breaker: b}
}

// await waits for done to be closed. A nil channel means that there is nothing to wait for.
func await(ctx context.Context, done <-chan struct{}) error {
	if done == nil {
		return nil
	}
	if ctx.Done() == nil { // a plain receive is much cheaper
		<-done
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
