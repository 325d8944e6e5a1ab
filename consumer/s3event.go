package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

const s3TestEventName = "s3:TestEvent"

// An S3Event is one record of an S3 event notification.
type S3Event struct {
	// Name says what happened, such as "ObjectCreated:Put".
	Name   string
	Time   time.Time
	Object S3Object
	// Size and ETag are zero for an object that was removed.
	Size int64
	ETag string
	// VersionID is empty unless the bucket keeps versions.
	VersionID string
	// Sequencer orders the events of one key, which may arrive in any order.
	Sequencer string

	_ [0]func()
}

// S3Events makes a handler for S3 event notifications. handle gets the records of
// one message, of which there is at least one.
//
// The test event that S3 sends at set-up is deleted as by [Discard], and a body
// that is no notification is dead-lettered. No breaker counts either.
func S3Events(handle func(context.Context, *Message, []S3Event) error) Handler {
	return JSON(func(ctx context.Context, m *Message, n s3Notification) error {
		if n.isTest() {
			return &directive{outcome: OutcomeDiscarded, label: "discarded the test event of S3", blameless: true}
		}
		events, err := n.events()
		if err != nil {
			return undecodable(err)
		}
		return handle(ctx, m, events)
	})
}

// RouteS3 routes an S3 event notification by the family of its first record, such
// as "ObjectCreated" or "ObjectRemoved". The test event has the type "TestEvent".
func RouteS3() Router {
	return func(m *Message) string {
		var n s3Notification
		switch {
		case json.Unmarshal(m.Body, &n) != nil:
			return ""
		case n.isTest():
			return "TestEvent"
		case len(n.Records) == 0 || !n.Records[0].fromS3():
			return ""
		}
		family, _, _ := strings.Cut(n.Records[0].EventName, ":")
		return family
	}
}

type s3Notification struct {
	Event   string // only in the test event
	Records []s3Record
}

type s3Record struct {
	EventName string
	EventTime time.Time
	S3        struct {
		Bucket struct{ Name string }
		Object struct {
			Key, ETag, VersionID, Sequencer string
			Size                            int64
		}
	}
}

func (n s3Notification) isTest() bool {
	return n.Event == s3TestEventName && len(n.Records) == 0
}

func (r s3Record) fromS3() bool {
	return r.EventName != "" && r.S3.Bucket.Name != "" && r.S3.Object.Key != ""
}

func (n s3Notification) events() ([]S3Event, error) {
	if len(n.Records) == 0 {
		return nil, errors.New("not an S3 notification: it has no Records")
	}
	events := make([]S3Event, len(n.Records))
	for i, r := range n.Records {
		if !r.fromS3() {
			return nil, fmt.Errorf("not an S3 notification: Records[%d] lacks eventName, s3.bucket.name or s3.object.key", i)
		}
		object := r.S3.Object
		key, err := url.QueryUnescape(object.Key)
		if err != nil {
			return nil, fmt.Errorf("the key in Records[%d] is not URL-encoded", i)
		}
		events[i] = S3Event{
			Name:      r.EventName,
			Time:      r.EventTime,
			Object:    S3Object{Bucket: r.S3.Bucket.Name, Key: key},
			Size:      object.Size,
			ETag:      object.ETag,
			VersionID: object.VersionID,
			Sequencer: object.Sequencer,
		}
	}
	return events, nil
}
