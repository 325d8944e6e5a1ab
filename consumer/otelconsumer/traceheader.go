package otelconsumer

import (
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/trace"
)

// parseTraceHeader reads X-Ray's form of a span context, in which the trace id is
// split in two: "Root=1-<8 hex>-<24 hex>;Parent=<16 hex>;Sampled=1". For anything
// else the result is not valid.
func parseTraceHeader(header string) trace.SpanContext {
	var config trace.SpanContextConfig
	for field := range strings.SplitSeq(header, ";") {
		// An id that does not parse stays zero, and so invalid.
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Root":
			if id, ok := strings.CutPrefix(value, "1-"); ok {
				config.TraceID, _ = trace.TraceIDFromHex(strings.Replace(id, "-", "", 1))
			}
		case "Parent":
			config.SpanID, _ = trace.SpanIDFromHex(value)
		case "Sampled":
			config.TraceFlags = config.TraceFlags.WithSampled(value == "1")
		}
	}
	if span := trace.NewSpanContext(config); span.IsValid() {
		return span
	}
	return trace.SpanContext{}
}

func formatTraceHeader(span trace.SpanContext) string {
	id := span.TraceID().String()
	return fmt.Sprintf("Root=1-%s-%s;Parent=%s;Sampled=%d", id[:8], id[8:], span.SpanID(), oneIf(span.IsSampled()))
}
