package otelconsumer_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/sqsbreaker/sqsbreaker/consumer"
	"github.com/sqsbreaker/sqsbreaker/consumer/otelconsumer"
	"github.com/sqsbreaker/sqsbreaker/internal/fakesqs"
)

// Serve the metrics for Prometheus to scrape.
func ExampleInstrument_prometheus() {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		panic(err)
	}
	// A service would mount this handler at /metrics.
	metrics := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer metrics.Close()

	server := fakesqs.New() // stands in for SQS
	defer server.Close()
	server.CreateQueue(fakesqs.QueueConfig{Name: "orders", MaxReceiveCount: 5}).
		Send(fakesqs.Message{Body: "A-17", Attributes: map[string]string{"worker": "charge"}})

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	cfg := consumer.Config{
		SQS: server.Client(),
		Queues: []consumer.Queue{{Name: "orders", PollWait: time.Second, Workers: []consumer.Worker{{
			Type:    "charge",
			Handler: func(context.Context, *consumer.Message) error { stop(); return nil },
		}}}},
	}
	err = otelconsumer.Instrument(&cfg, otelconsumer.Options{
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter)),
	})
	if err != nil {
		panic(err)
	}
	c, err := consumer.New(cfg)
	if err != nil {
		panic(err)
	}
	if err := c.Run(ctx); err != nil {
		panic(err)
	}

	response, err := http.Get(metrics.URL)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "messaging_process_duration_seconds_count") {
			fmt.Print(line)
		}
	}
	// Output:
	// messaging_process_duration_seconds_count{messaging_destination_name="orders",messaging_operation_name="process",messaging_system_name="aws.sqs",sqsbreaker_outcome="succeeded",sqsbreaker_worker="charge"} 1
}
