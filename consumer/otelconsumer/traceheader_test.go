package otelconsumer

import "testing"

func FuzzTraceHeader(f *testing.F) {
	f.Add("Root=1-33333333-444444444444444444444444;Parent=5555555555555555;Sampled=1")
	f.Add("Parent=5555555555555555; Root=1-33333333-444444444444444444444444; Sampled=?")
	f.Fuzz(func(t *testing.T, header string) {
		span := parseTraceHeader(header)
		if again := parseTraceHeader(formatTraceHeader(span)); !again.Equal(span) {
			t.Errorf("%v came back as %v", span, again)
		}
	})
}
