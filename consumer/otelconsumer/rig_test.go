package otelconsumer_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/consumer/otelconsumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is the queue "orders" in virtual time, with real exporters for its telemetry.
type rig struct {
	t        *testing.T
	server   *fakesqs.Server
	queue    *fakesqs.Queue
	registry *prometheus.Registry
	spans    *tracetest.SpanRecorder
	options  otelconsumer.Options
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, server: fakesqs.New(), registry: prometheus.NewRegistry(), spans: tracetest.NewSpanRecorder()}
		t.Cleanup(r.server.Close)
		r.queue = r.server.CreateQueue(fakesqs.QueueConfig{Name: "orders", MaxReceiveCount: 5})
		exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(r.registry))
		if err != nil {
			t.Fatal(err)
		}
		r.options.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
		r.options.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
		test(t, r)
	})
}

// run consumes with an instrumented cfg until the test ends.
func (r *rig) run(cfg consumer.Config, workers ...consumer.Worker) {
	r.t.Helper()
	cfg.SQS, cfg.Logger = r.server.Client(), slog.New(slog.DiscardHandler)
	cfg.Queues = []consumer.Queue{{Name: "orders", Workers: workers, MaxHeld: 20}}
	if err := otelconsumer.Instrument(&cfg, r.options); err != nil {
		r.t.Fatal(err)
	}
	c, err := consumer.New(cfg)
	if err != nil {
		r.t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- c.Run(r.t.Context()) }()
	r.t.Cleanup(func() {
		if err := <-ended; err != nil {
			r.t.Errorf("Run: %v", err)
		}
	})
	advance(time.Second)
}

func (r *rig) send(workerType, body string) {
	r.queue.Send(fakesqs.Message{Body: body, Attributes: map[string]string{consumer.TypeAttribute: workerType}})
}

func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func succeed(context.Context, *consumer.Message) error { return nil }

func (r *rig) scrape() string {
	r.t.Helper()
	page := httptest.NewRecorder()
	promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if page.Code != http.StatusOK {
		r.t.Fatalf("scraping: %s", page.Body)
	}
	return page.Body.String()
}

// series returns the scraped lines of a metric that contain each of labels.
func (r *rig) series(name string, labels ...string) (lines []string) {
	for line := range strings.Lines(r.scrape()) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if strings.HasPrefix(line, name+"{") && !slices.ContainsFunc(labels, lacks) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// want checks the sum of some series, of which there must be at least one.
func (r *rig) want(want float64, name string, labels ...string) {
	r.t.Helper()
	lines, sum := r.series(name, labels...), 0.0
	for _, line := range lines {
		value, _ := strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
		sum += value
	}
	if len(lines) == 0 || sum != want {
		r.t.Errorf("%s%v is %v in %d series, want %v", name, labels, sum, len(lines), want)
	}
}
