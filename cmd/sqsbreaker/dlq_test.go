package main

import (
	"testing"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

func deadLetter(kind, source, reason string) fakesqs.Message {
	return fakesqs.Message{Body: "body of " + kind, GroupID: "g", Attributes: map[string]string{
		"sqsbreaker": `{"v":1,"kind":"dead-lettered","id":"id-` + kind + `","sent":1000,"attempts":3,"source":"` + source +
			`","type":"` + kind + `","reason":"` + reason + `"}`,
	}}
}

func TestDLQListShowsReasonsAndBodiesOnlyOnRequest(t *testing.T) {
	t.Parallel()
	sh, server := withSQS(t)
	dead := server.CreateQueue(fakesqs.QueueConfig{Name: "orders", MaxReceiveCount: 3}).DeadLetter()
	dead.Send(deadLetter("charge", "orders", `declined\u001b[2J`))
	dead.Send(deadLetter("email", "orders", "bounced"))

	sh.run(exitOK, "dlq", "list", "orders", "--limit", "1").
		says("id-charge", `charge g 3 declined\x1b[2J`, "past --limit").omits("body of", "id-email")
	sh.run(exitOK, "dlq", "list", "orders-dlq", "--reason", "BOUNCE", "--limit", "1", "--bodies", "--json").
		says(`"id":"id-email","source":"orders","type":"email","reason":"bounced","attempts":3`, `"body":"body of email"`).omits("id-charge")
	sh.run(exitNotFound, "dlq", "list", "ordres")
	if got := dead.Depth(); got.Visible != 2 {
		t.Errorf("left %+v", got)
	}
}

func TestDLQListAdmitsWhatFIFOHides(t *testing.T) {
	t.Parallel()
	sh, server := withSQS(t)
	dead := server.CreateQueue(fakesqs.QueueConfig{Name: "orders.fifo", MaxReceiveCount: 3}).DeadLetter()
	for range 14 {
		dead.Send(deadLetter("charge", "orders.fifo", "no"))
	}
	sh.run(exitOK, "dlq", "list", "orders.fifo").says("Listed 10", "About 4 messages went unread", "FIFO")
}

func TestDLQRedriveReportsWhatItSentAndWhatItLeft(t *testing.T) {
	t.Parallel()
	sh, server := withSQS(t)
	q := server.CreateQueue(fakesqs.QueueConfig{Name: "orders", MaxReceiveCount: 3})
	q.DeadLetter().Send(deadLetter("charge", "orders", "no"))
	q.DeadLetter().Send(deadLetter("email", "elsewhere", "no"))

	sh.run(exitOK, "dlq", "redrive", "orders", "--type", "charge", "--dry-run", "--limit", "1", "--json").
		says(`"dry_run":true,"sent":1`, `"routes":[{"queue":"orders","type":"charge","messages":1}]`)
	sh.run(exitFailed, "dlq", "redrive", "orders", "--to", "orders-dlq").says("the dead-letter queue itself")
	sh.run(exitFailed, "dlq", "redrive", "orders-dlq").says("orders charge 1", "Redrove 1 of 2", `from "elsewhere"`, "1 selected message stayed")
	if q.Depth().Visible != 1 || q.DeadLetter().Depth().Visible != 1 {
		t.Errorf("left %+v and %+v", q.Depth(), q.DeadLetter().Depth())
	}
}
