package otelconsumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/consumer/otelconsumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

// span returns the one ended span of a name.
func (r *rig) span(name string) sdktrace.ReadOnlySpan {
	r.t.Helper()
	var found []sdktrace.ReadOnlySpan
	for _, span := range r.spans.Ended() {
		if span.Name() == name {
			found = append(found, span)
		}
	}
	if len(found) != 1 {
		r.t.Fatalf("%d spans named %q, want 1", len(found), name)
	}
	return found[0]
}

func attributeOf(span sdktrace.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	value, _ := set.Value(key)
	return value.AsString()
}

func (r *rig) publish(ctx context.Context, cfg consumer.PublisherConfig, m consumer.Outgoing) (id string) {
	r.t.Helper()
	cfg.SQS, cfg.Queue = r.server.Client(), r.queue.URL()
	if err := otelconsumer.InstrumentPublisher(&cfg, r.options); err != nil {
		r.t.Fatal(err)
	}
	p, err := consumer.NewPublisher(cfg)
	if err != nil {
		r.t.Fatal(err)
	}
	defer p.Close()
	results, err := p.Publish(ctx, m)
	if err != nil {
		r.t.Fatal(err)
	}
	return results[0].ID
}

func TestATraceRunsFromThePublisherIntoTheHandler(t *testing.T) {
	withAttributes := func(n int) consumer.Outgoing {
		m := consumer.Outgoing{JSON: 1, Attributes: map[string]consumer.Attribute{}}
		for i := range n {
			m.Attributes[fmt.Sprint("a", i)] = consumer.Attribute{Value: "v"}
		}
		return m
	}
	for name, c := range map[string]struct {
		message     consumer.Outgoing
		traceparent bool
	}{
		"with room":                         {withAttributes(8), true},
		"with one attribute, for a requeue": {withAttributes(9), false},
		"with no attribute to spare":        {withAttributes(10), false},
		"with no byte to spare":             {consumer.Outgoing{Body: []byte(strings.Repeat("x", 1<<20))}, false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				ctx, request := r.options.TracerProvider.Tracer("shop").Start(t.Context(), "checkout")
				id := r.publish(ctx, consumer.PublisherConfig{}, c.message)
				if _, has := r.queue.Messages()[0].Attributes["traceparent"]; has != c.traceparent {
					t.Errorf("has a traceparent: %v", has)
				}
				inHandler := make(chan trace.SpanID, 1)
				r.run(consumer.Config{}, consumer.Worker{Handler: func(ctx context.Context, _ *consumer.Message) error {
					inHandler <- trace.SpanContextFromContext(ctx).SpanID()
					return nil
				}})

				create, process := r.span("create orders"), r.span("process orders")
				sender := create.SpanContext().WithRemote(true)
				if !create.Parent().Equal(request.SpanContext()) || !process.Parent().Equal(sender) ||
					!process.Links()[0].SpanContext.Equal(sender) || <-inHandler != process.SpanContext().SpanID() {
					t.Error("the spans do not form a chain")
				}
				if create.SpanKind() != trace.SpanKindProducer || process.SpanKind() != trace.SpanKindConsumer || attributeOf(process, "messaging.message.id") != id {
					t.Errorf("got a %v and a %v with %v", create.SpanKind(), process.SpanKind(), process.Attributes())
				}
			})
		})
	}
}

func TestTheParentComesFromTraceparentOrElseTheTraceHeader(t *testing.T) {
	const (
		w3c  = "00-11111111111111111111111111111111-2222222222222222-01"
		xray = "Root=1-33333333-444444444444444444444444;Parent=5555555555555555;Sampled=1;Lineage=a:0"
	)
	for name, c := range map[string]struct{ traceparent, header, want string }{
		"both":              {w3c, xray, "11111111111111111111111111111111"},
		"a bad traceparent": {"00-nonsense", xray, "33333333444444444444444444444444"},
		"only a root":       {"x", "Root=1-33333333-444444444444444444444444", ""},
		"a bad root":        {"x", "Root=1-zz;Parent=5555555555555555;Sampled=1", ""},
		"neither":           {"x", ";==;", ""},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.queue.Send(fakesqs.Message{Body: "x", TraceHeader: c.header, Attributes: map[string]string{"traceparent": c.traceparent}})
				r.run(consumer.Config{}, consumer.Worker{Handler: succeed})
				if got := r.span("process orders").Parent().TraceID(); got.IsValid() != (c.want != "") || got.IsValid() && got.String() != c.want {
					t.Errorf("the parent's trace is %v, want %q", got, c.want)
				}
			})
		})
	}
}

func TestOnlyAFailureMarksTheSpanAsAnError(t *testing.T) {
	for body, want := range map[string]struct {
		status             codes.Code
		outcome, errorType string
	}{
		"ok":     {codes.Unset, "succeeded", ""},
		"snooze": {codes.Unset, "snoozed", ""},
		"panic":  {codes.Error, "failed", "panic"},
		"hang":   {codes.Error, "failed", "timeout"},
		"reject": {codes.Error, "permanent", "_OTHER"},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.send("charge", body)
			r.run(consumer.Config{}, consumer.Worker{Handler: obey, Timeout: 3 * time.Second})
			advance(5 * time.Second)
			span := r.span("process orders")
			if span.Status().Code != want.status || attributeOf(span, "sqsbreaker.outcome") != want.outcome || attributeOf(span, "error.type") != want.errorType {
				t.Errorf("%s: got %v with %v", body, span.Status(), span.Attributes())
			}
		})
	}
}

func TestARunThatLosesItsLeaseIsCanceledInItsSpanAndInMetrics(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.send("charge", "hang")
		r.run(consumer.Config{}, consumer.Worker{Handler: obey, Timeout: time.Hour})
		r.server.SetFault(func(fakesqs.Request) fakesqs.Fault { return fakesqs.Fault{Code: "InternalError"} })
		advance(5 * time.Minute)
		r.want(1, "messaging_process_duration_seconds_count", `sqsbreaker_outcome="canceled"`)
		r.wantCanceledSpan()
	})
}

func TestARunThatAStopCutsShortIsCanceledInItsSpan(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.send("charge", "hang")
		cfg := consumer.Config{SQS: r.server.Client(), Logger: slog.New(slog.DiscardHandler), Queues: []consumer.Queue{{
			Name: "orders", Workers: []consumer.Worker{{Handler: obey, Timeout: time.Hour}},
		}}}
		if err := otelconsumer.Instrument(&cfg, r.options); err != nil {
			t.Fatal(err)
		}
		c, err := consumer.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_ = c.Run(ctx) // an unclean stop
		r.want(1, "messaging_process_duration_seconds_count", `sqsbreaker_outcome="canceled"`)
		r.wantCanceledSpan()
	})
}

func (r *rig) wantCanceledSpan() {
	r.t.Helper()
	if span := r.span("process orders"); attributeOf(span, "sqsbreaker.outcome") != "canceled" || span.Status().Code != codes.Unset {
		r.t.Errorf("got %v with %v", span.Status(), span.Attributes())
	}
}

func TestSpansCarryTheMessagesTypeApartFromTheWorker(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.publish(t.Context(), consumer.PublisherConfig{}, consumer.Outgoing{Type: "charge", JSON: 1})
		r.run(consumer.Config{}, consumer.Worker{Handler: succeed})
		for _, name := range []string{"create orders", "process orders"} {
			if span := r.span(name); attributeOf(span, "sqsbreaker.message.type") != "charge" || attributeOf(span, "sqsbreaker.worker") != "" {
				t.Errorf("%s has %v", name, span.Attributes())
			}
		}
	})
}

func TestInstrumentPublisherNeedsTheQueue(t *testing.T) {
	var cfg consumer.PublisherConfig
	if err := otelconsumer.InstrumentPublisher(&cfg, otelconsumer.Options{}); !strings.Contains(fmt.Sprint(err), "PublisherConfig.Queue") || cfg.Inject != nil {
		t.Errorf("got %v", err)
	}
}

func TestEachMessageOfABatchHasItsOwnSpan(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.send("charge", "a")
		r.send("charge", "b")
		r.run(consumer.Config{}, consumer.Worker{Batch: &consumer.Batch{Size: 2, Handler: func(_ context.Context, batch []*consumer.Message) error {
			return consumer.BatchError{batch[1]: context.Canceled}
		}}})
		if spans := r.spans.Ended(); len(spans) != 2 || spans[0].Status().Code == spans[1].Status().Code {
			t.Errorf("got %d spans, want a good one and a bad one", len(spans))
		}
	})
}

func TestExistingHooksAreKept(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.publish(t.Context(), consumer.PublisherConfig{Inject: func(_ context.Context, m *consumer.Outgoing) {
			m.Attributes["tenant"] = consumer.Attribute{Value: "acme"}
		}}, consumer.Outgoing{JSON: 1})
		var told, inSpan atomic.Bool
		r.run(consumer.Config{
			OnEvent: func(consumer.Event) { told.Store(true) },
			Middleware: []consumer.Middleware{func(next consumer.Handler) consumer.Handler {
				return func(ctx context.Context, m *consumer.Message) error {
					inSpan.Store(trace.SpanFromContext(ctx).IsRecording() && m.Attributes["tenant"].Value == "acme")
					return next(ctx, m)
				}
			}},
		}, consumer.Worker{Handler: succeed})
		if !told.Load() || !inSpan.Load() {
			t.Errorf("OnEvent ran: %v; the middleware ran in the span, with the tenant: %v", told.Load(), inSpan.Load())
		}
	})
}
