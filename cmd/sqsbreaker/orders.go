package main

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/sqsbreaker/sqsbreaker/breaker"
	"github.com/sqsbreaker/sqsbreaker/internal/fleet"
)

type named struct {
	Name string `arg:"" help:"The breaker, which is QUEUE/TYPE unless its config names it."`
}

type signed struct {
	Reason string `placeholder:"TEXT" help:"Why, for whoever looks next."`
	Author string `placeholder:"NAME" help:"Who gives the order. Default: USER@HOST."`
}

// standing is the flags of an order that lasts.
type standing struct {
	For *time.Duration `placeholder:"DURATION" help:"How long the order stands, such as 90s, 30m or 2h. Default: until close."`
	signed
	Create bool `help:"Accept a name that no process has used yet."`
}

func (s standing) order(action breaker.Action) (breaker.Order, error) {
	o := breaker.Order{Action: action, Author: s.Author, Reason: s.Reason}
	if s.For != nil {
		// Zero would mean for ever, the opposite of what was typed.
		if o.For = *s.For; o.For < time.Millisecond {
			return o, usagef("--for must be positive; leave it out for an order with no end")
		}
	}
	return o, nil
}

func (s standing) give(ctx context.Context, a *app, name string, action breaker.Action) error {
	o, err := s.order(action)
	if err != nil {
		return err
	}
	return giveOrder(ctx, a, name, o, s.Create)
}

type openCmd struct {
	named
	standing
}

func (openCmd) Help() string {
	return "Once it returns, no process that reaches Redis admits another message, and none probes. " +
		"Handlers that are running finish. Waiting messages spend no receives." + examples(
		`sqsbreaker open orders/charge --reason "double charges, see #payments"`,
		`sqsbreaker open orders/charge --for 30m --reason "provider maintenance"`)
}

func (c *openCmd) Run(ctx context.Context, a *app) error {
	return c.give(ctx, a, c.Name, breaker.HoldOpen)
}

type bypassCmd struct {
	named
	standing
}

func (bypassCmd) Help() string {
	return "Failures then spend receives, and can fill the dead-letter queue." + examples(
		`sqsbreaker bypass orders/charge --for 1h --reason "one tenant's errors trip it"`)
}

func (c *bypassCmd) Run(ctx context.Context, a *app) error {
	return c.give(ctx, a, c.Name, breaker.Bypass)
}

type closeCmd struct {
	named
	signed
}

func (closeCmd) Help() string {
	return "It undoes open and bypass. If the dependency still fails, the breaker opens again as usual." + examples(
		`sqsbreaker close orders/charge --reason "maintenance is over"`)
}

func (c *closeCmd) Run(ctx context.Context, a *app) error {
	return giveOrder(ctx, a, c.Name, breaker.Order{Action: breaker.CloseNow, Author: c.Author, Reason: c.Reason}, false)
}

type probeCmd struct{ named }

func (probeCmd) Help() string {
	return "It ends the wait for the next probe, and returns without the verdict. If the message succeeds, the breaker closes." + examples(
		"sqsbreaker probe orders/charge && sqsbreaker status orders/charge --watch")
}

func (c *probeCmd) Run(ctx context.Context, a *app) error {
	return giveOrder(ctx, a, c.Name, breaker.Order{Action: breaker.ProbeNow}, false)
}

func giveOrder(ctx context.Context, a *app, name string, o breaker.Order, create bool) error {
	store, err := a.store(ctx)
	if err != nil {
		return err
	}
	before, err := readBreaker(ctx, store, name)
	if isNew := exitCode(err) == exitNotFound; err != nil && (!isNew || !create) {
		return err
	}
	if o.Action == breaker.ProbeNow && before.Breakers[0].Order != nil {
		return fmt.Errorf("%s is %s by order, so it does not probe; lift the order with \"sqsbreaker close\"", name, stateText(before.Breakers[0]))
	}

	if o.Author == "" {
		o.Author = whoAmI()
	}
	status, err := store.Apply(ctx, name, o)
	if err != nil {
		return fmt.Errorf("%w\nIf Redis did not answer, the order may still take effect: check with %q", err, "sqsbreaker status")
	}
	b := fleet.Describe(status, before.Processes)
	return a.print(b, func(p *page) {
		p.line("%s", outcomeOf(o.Action, b))
		for _, process := range before.Processes {
			if process.Degraded {
				p.line("Warning: %s is degraded, and may not obey until it reaches Redis again.", processName(process))
			}
		}
	})
}

func outcomeOf(action breaker.Action, b fleet.Breaker) string {
	switch {
	case b.Order != nil:
		return fmt.Sprintf("%s is %s %s.", b.Name, stateText(b), orderEnd(b))
	case action != breaker.ProbeNow:
		return fmt.Sprintf("%s is %s.", b.Name, stateText(b))
	case b.State == breaker.Closed:
		return b.Name + " is closed, so there is nothing to probe."
	case b.Prober != "":
		return fmt.Sprintf("%s is already being probed by %s.", b.Name, b.Prober)
	}
	return b.Name + " will try one message now."
}

func whoAmI() string {
	host, _ := os.Hostname()
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + host
	}
	return host
}
