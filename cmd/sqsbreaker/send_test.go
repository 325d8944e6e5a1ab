package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

func bodies(q *fakesqs.Queue) (all []string) {
	for _, m := range q.Messages() {
		all = append(all, m.Body)
	}
	return all
}

func numbered(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf(`{"n": %d}`, 1000+i))
	}
	return lines
}

func TestSendOneMessage(t *testing.T) {
	sh, server := withSQS(t)
	q := server.CreateQueue(fakesqs.QueueConfig{Name: "orders"})
	r := sh.run(exitOK, "send", q.ARN(), "not JSON", "--type", "Billing::Charge", "-a", "tenant=a=b;c", "--delay", "1m")
	m := q.Messages()[0]
	r.says(m.ID)
	if m.Body != "not JSON" || m.Attributes["worker"] != "Billing::Charge" || m.Attributes["tenant"] != "a=b;c" || m.VisibleAt.Sub(m.SentAt) != time.Minute {
		t.Errorf("got %+v", m)
	}
	sh.run(exitUsage, "send", "orders", "").says("is empty")
	sh.run(exitNotFound, "send", "ordres", "x").says("does not exist")
}

func TestSendReadsFilesAsPeopleSaveThem(t *testing.T) {
	want := []string{`{"id": 12345678901234567890}`, `{"name": "Zoë"}`}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Join(want, "\r\n"))
	must(t, err)
	for name, content := range map[string]string{
		"clean":   want[0] + "\n" + want[1] + "\n",
		"Notepad": "\ufeff" + want[0] + "\r\n" + want[1],
		"UTF-16":  utf16,
		"blanks":  "\n  " + want[0] + " \t\n\r\n \n" + want[1] + "\n\n",
		"joined":  "\ufeff" + want[0] + "\n\ufeff" + want[1] + "\n",
	} {
		sh, server := withSQS(t)
		q := server.CreateQueue(fakesqs.QueueConfig{Name: "orders"})
		path := filepath.Join(t.TempDir(), "in.jsonl")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		sh.run(exitUsage, "send", "orders", path).says("--file")
		sh.run(exitOK, "send", "orders", "--file", path).says("Sent 2 messages")
		sh.fed(content).run(exitOK, "send", "orders", "--json").says(`"sent":2`)
		if got := bodies(q); !slices.Equal(got, slices.Repeat(want, 2)) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestABadLineIsNamedAndNothingIsSent(t *testing.T) {
	sh, server := withSQS(t)
	server.CreateQueue(fakesqs.QueueConfig{Name: "orders"})
	good := strings.Repeat(`{"kind":"a"}`+"\n\n", 200)
	for bad, want := range map[string]string{
		`{"kind":`:                          "line 401: it is not one whole JSON value",
		"{\"kind\":\"caf\xe9\"}":            "line 401: it is not UTF-8",
		"{\"kind\":\"a\",\"x\":\"\uffff\"}": "line 401: its body has the character U+FFFF",
		`{"kind":null}`:                     `line 401: it has no text or number in the field "kind"`,
		`{"kind":"a","x":"` + strings.Repeat("x", 1<<20) + `"}`: "line 401: it has 10486",
		strings.Repeat("x", 3<<20):                              "line 401 is longer",
	} {
		sh.fed(good+bad+"\n"+good).run(exitUsage, "send", "orders", "--type-field", "kind").says("nothing was sent", want)
	}
	sh.fed(`[{"a":1},{"a":2}]`).run(exitUsage, "send", "orders").says("one JSON array")
	sh.fed("[\n  {}\n]\n").run(exitUsage, "send", "orders").says("line 1 starts JSON that spans lines")
	sh.fed("\r\n").run(exitUsage, "send", "orders").says("no lines")
	if n := server.Requests().Total(); n != 0 {
		t.Errorf("made %d requests", n)
	}
}

func TestSendTakesGroupsAndTypesFromFields(t *testing.T) {
	sh, server := withSQS(t)
	q := server.CreateQueue(fakesqs.QueueConfig{Name: "orders.fifo"})
	const line = `{"kind":"charge","customer":12345678901234567890,"id":"a"}` + "\n"
	flags := []string{"send", "orders.fifo", "--type-field", "kind", "--group-field", "customer"}
	sh.fed(line+line).run(exitOK, flags...)
	sh.fed(line+line).run(exitOK, append(flags, "--dedup-field", "id")...)
	if all := q.Messages(); len(all) != 3 || all[0].GroupID != "12345678901234567890" || all[0].Attributes["worker"] != "charge" {
		t.Errorf("got %+v", all)
	}
}

func TestASendThatStopsCanBeFinishedWithoutRepeats(t *testing.T) {
	for name, code := range map[string]int{"refused": exitFailed, "interrupted": exitInterrupted} {
		sh, server := withSQS(t)
		q := server.CreateQueue(fakesqs.QueueConfig{Name: "orders"})
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		var calls atomic.Int64
		server.SetFault(func(r fakesqs.Request) (f fakesqs.Fault) {
			switch {
			case r.Action != "SendMessageBatch" || calls.Add(1) != 20:
			case code == exitInterrupted:
				interrupt()
			default:
				f = fakesqs.Fault{FailEntries: []int{2, 3, 7}, SenderFault: true}
			}
			return f
		})
		want := numbered(500)
		sh = sh.fed(strings.Join(want, "\n\n"))

		var stopped sendJSON
		must(t, json.Unmarshal([]byte(sh.runUntil(ctx, code, "send", "orders", "--json").stdout), &stopped))
		if stopped.Sent != q.Depth().Total() || stopped.Sent == len(want) {
			t.Errorf("%s: said %+v, with %d on the queue", name, stopped, q.Depth().Total())
		}
		sh.run(exitOK, "send", "orders", "--lines", stopped.UnsentLines)
		if got := slices.Sorted(slices.Values(bodies(q))); !slices.Equal(got, want) {
			t.Errorf("%s: the queue has %d messages", name, len(got))
		}
	}
}

func TestAnInterruptEndsTheWaitForInput(t *testing.T) {
	sh, _ := withSQS(t)
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, pipe := io.Pipe()
	defer pipe.Close()
	go func() {
		_, _ = io.WriteString(pipe, "{}\n{")
		interrupt()
	}()
	if code := run(ctx, append([]string{"send", "orders"}, sh.flags...), stdin, io.Discard, io.Discard); code != exitInterrupted {
		t.Errorf("exited with %d", code)
	}
}
