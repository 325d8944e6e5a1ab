package consumer

import "sync"

// A crew runs tasks on goroutines that it reuses. A new goroutine has to grow its
// stack to fit the SDK, which costs a tenth of the CPU of a busy consumer.
type crew struct {
	members *sync.WaitGroup
	idle    chan func() // a nil task dismisses its taker
}

func newCrew(members *sync.WaitGroup) crew {
	return crew{members: members, idle: make(chan func())}
}

// do starts task at once.
func (c crew) do(task func()) {
	select {
	case c.idle <- task:
	default:
		c.members.Go(func() {
			for next := task; next != nil; next = <-c.idle {
				next()
			}
		})
	}
}

// dismissIdle ends the goroutines that have nothing to do.
func (c crew) dismissIdle() {
	for {
		select {
		case c.idle <- nil:
		default:
			return
		}
	}
}

// disband ends each goroutine when its task is done. No task may follow.
func (c crew) disband() { close(c.idle) }
