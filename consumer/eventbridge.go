package consumer

import "time"

// An EventBridgeEvent is the body that an EventBridge rule sends, with a detail
// of type T. Use it with [JSON].
type EventBridgeEvent[T any] struct {
	// ID is the same on each delivery of the event, which [Message.ID] is not.
	ID         string    `json:"id"`
	DetailType string    `json:"detail-type"`
	Source     string    `json:"source"`
	Account    string    `json:"account"`
	Region     string    `json:"region"`
	Time       time.Time `json:"time"`
	Resources  []string  `json:"resources"`
	Detail     T         `json:"detail"`

	_ [0]func()
}
