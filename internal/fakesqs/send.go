package fakesqs

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

const (
	maxMessageBytes = 1 << 20
	maxDelaySeconds = 900
	traceHeader     = "AWSTraceHeader"
)

func prepareSend(e *entry) operation {
	if r := e.check(); r != nil {
		return refused(r)
	}
	sent := result{
		MessageID:                    newID(),
		MD5OfMessageBody:             md5Hex([]byte(e.MessageBody)),
		MD5OfMessageAttributes:       e.MessageAttributes.md5(),
		MD5OfMessageSystemAttributes: e.MessageSystemAttributes.md5(),
	}
	return func(q *Queue, now time.Time) (result, *refusal) {
		if r := q.checkSend(e); r != nil {
			return result{}, r
		}
		m := &message{history: history{sentAt: now}, content: &content{
			id:              sent.MessageID,
			body:            e.MessageBody,
			attributes:      e.MessageAttributes,
			groupID:         e.MessageGroupID,
			deduplicationID: e.MessageDeduplicationID,
			traceHeader:     e.MessageSystemAttributes[traceHeader].StringValue,
			delay:           secondsOr(e.DelaySeconds, q.settings.delay),
		}}
		if !q.fifo {
			q.add(m, now, m.delay)
			return sent, nil
		}
		if m.deduplicationID == "" {
			digest := sha256.Sum256([]byte(m.body))
			m.deduplicationID = hex.EncodeToString(digest[:])
		}
		accepted := q.addOnce(m, now)
		sent.MessageID, sent.SequenceNumber = accepted.id, sequenceNumber(accepted.sequence)
		return sent, nil
	}
}

// size is what counts towards the limits on a message and on a batch.
func (e *entry) size() int {
	size := len(e.MessageBody)
	for name, a := range e.MessageAttributes {
		size += len(name) + len(a.DataType) + len(a.StringValue) + len(a.BinaryValue)
	}
	return size
}

// check applies the rules that hold on every queue.
func (e *entry) check() *refusal {
	if e.MessageBody == "" {
		return missing("MessageBody")
	}
	if !legalText(e.MessageBody) {
		return refuse("InvalidMessageContents", "The message body has a character that is not legal in XML.")
	}
	for name, a := range e.MessageSystemAttributes {
		if name != traceHeader || a.DataType != "String" || a.StringValue == "" {
			return invalid("MessageSystemAttributes", "Only the String AWSTraceHeader can be set")
		}
	}
	return cmp.Or(
		e.MessageAttributes.check(),
		outside("DelaySeconds", e.DelaySeconds, 0, maxDelaySeconds),
		checkToken("MessageGroupId", e.MessageGroupID),
		checkToken("MessageDeduplicationId", e.MessageDeduplicationID),
	)
}

// checkSend applies the rules that depend on the queue.
func (q *Queue) checkSend(e *entry) *refusal {
	switch {
	case e.size() > q.settings.maxBytes:
		return invalid("MessageBody", fmt.Sprintf("Message must be shorter than %d bytes", q.settings.maxBytes))
	case !q.fifo && e.MessageDeduplicationID != "":
		return invalid("MessageDeduplicationId", "Not valid for this queue type")
	case q.fifo && secondsOr(e.DelaySeconds, 0) != 0:
		return invalid("DelaySeconds", "Not valid for this queue type")
	case q.fifo && e.MessageGroupID == "":
		return missing("MessageGroupId")
	case q.fifo && e.MessageDeduplicationID == "" && !q.settings.deduplicateByContent:
		return invalid("MessageDeduplicationId", "Required unless the queue has ContentBasedDeduplication")
	}
	return nil
}

func checkToken(parameter, token string) *refusal {
	if len(token) > 128 || strings.ContainsFunc(token, func(r rune) bool { return r < '!' || r > '~' }) {
		return invalid(parameter, "Must be 1 to 128 letters, digits and punctuation marks")
	}
	return nil
}

// legalText reports whether text holds only characters that XML allows.
func legalText(text string) bool {
	for _, r := range text {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
			return false
		}
	}
	return true
}
