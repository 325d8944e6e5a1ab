package breaker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Action is what an operator tells a breaker to do. The zero value is invalid.
type Action int

// The actions. HoldOpen and Bypass stand until they expire, are replaced or are lifted; the others
// act once.
const (
	HoldOpen Action = iota + 1 // refuse every call, and do not probe
	Bypass                     // admit every call, and never open
	CloseNow                   // close, forget the failures so far, and lift any standing order
	ProbeNow                   // end the open time now; it lifts no order
)

// String returns "hold-open", "bypass", "close-now" or "probe-now".
func (a Action) String() string {
	switch a {
	case HoldOpen:
		return "hold-open"
	case Bypass:
		return "bypass"
	case CloseNow:
		return "close-now"
	case ProbeNow:
		return "probe-now"
	}
	return fmt.Sprintf("Action(%d)", int(a))
}

// MarshalText returns the same text as String.
func (a Action) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (a *Action) UnmarshalText(text []byte) error {
	for action := HoldOpen; action <= ProbeNow; action++ {
		if action.String() == string(text) {
			*a = action
			return nil
		}
	}
	return fmt.Errorf("breaker: unknown action %q", text)
}

// Order is an operator's instruction to a breaker.
type Order struct {
	_ [0]func()

	Action Action        // required
	Author string        // up to 1,024 bytes. Default: none
	Reason string        // up to 1,024 bytes. Default: none
	For    time.Duration // how long HoldOpen or Bypass stands. Default: until it is lifted

	// A Status sets these, and Apply ignores them.
	At    time.Time // when the order was given
	Until time.Time // when it expires; zero if it does not
}

// Apply gives an order to the named breaker, creating it if it is missing, and returns the status
// that results. Once it returns, the order holds for the fleet: no admission is granted against
// it, though a process that was refusing may go on doing so for a quarter of a second.
func (s *Store) Apply(ctx context.Context, name string, o Order) (Status, error) {
	if err := errors.Join(validateName(name), o.validate()); err != nil {
		return Status{}, err
	}
	o.For = wholeMillis(o.For)
	if s.remote == nil {
		v := s.circuit(name).obey(o)
		return v.status(name), nil
	}

	v, err := s.remote.order(ctx, name, o)
	if err != nil {
		return Status{}, fmt.Errorf("breaker %q: giving the order %v: %w", name, o.Action, err)
	}
	if c := s.find(name); c != nil {
		c.bequeath(&v, false, o.Action == CloseNow)
		c.wake()
	}
	return v.status(name), nil
}

const maxOrderTextBytes = 1024

func (o *Order) validate() error {
	var errs []error
	if o.Action < HoldOpen || o.Action > ProbeNow {
		errs = append(errs, fmt.Errorf("breaker: Action is %d: use HoldOpen, Bypass, CloseNow or ProbeNow", int(o.Action)))
	}
	if n := len(o.Author); n > maxOrderTextBytes {
		errs = append(errs, fmt.Errorf("breaker: Author has %d bytes: the limit is %d", n, maxOrderTextBytes))
	}
	if n := len(o.Reason); n > maxOrderTextBytes {
		errs = append(errs, fmt.Errorf("breaker: Reason has %d bytes: the limit is %d", n, maxOrderTextBytes))
	}
	if o.For != 0 && o.For < time.Millisecond {
		errs = append(errs, fmt.Errorf("breaker: For is %v: it must be 1ms or more", o.For))
	}
	if o.For != 0 && (o.Action == CloseNow || o.Action == ProbeNow) {
		errs = append(errs, fmt.Errorf("breaker: For has no effect on %v, which acts once", o.Action))
	}
	return errors.Join(errs...)
}

// given returns the order as it stands once given at that time.
func (o Order) given(at time.Time) *Order {
	o.At, o.Until = at, time.Time{}
	if o.For > 0 {
		o.Until = at.Add(o.For)
	}
	return &o
}

// note describes the order in one line, as the reason for a change or a refusal.
func (o *Order) note() string {
	text := "closed"
	switch o.Action {
	case HoldOpen:
		text = "held open"
	case Bypass:
		text = "bypassed"
	}
	if o.Author == "" {
		text += " by order"
	} else {
		text += " by " + o.Author
	}
	if o.Reason != "" {
		text += ": " + o.Reason
	}
	return strings.Join(strings.Fields(text), " ")
}
