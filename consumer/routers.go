package consumer

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// RouteByAttribute routes by a String or Number message attribute.
//
// Like every router in this package, it names the type "" for a message that
// lacks what it looks for.
func RouteByAttribute(name string) Router {
	return func(m *Message) string { return m.Attributes[name].Value }
}

// RouteByJSONField routes by a field of a JSON body: ("meta", "kind") reads "kind"
// inside "meta". Names match exactly. A number or a boolean is taken as written.
func RouteByJSONField(field string, nested ...string) Router {
	path := slices.Concat([]string{field}, nested)
	return func(m *Message) string { return jsonScalarAt(m.Body, path...) }
}

// RouteEventBridge routes an EventBridge event by its detail-type, such as
// "Object Created". Decode it as an [EventBridgeEvent].
func RouteEventBridge() Router { return RouteByJSONField("detail-type") }

// RouteShoryuken routes a Ruby job by its class, such as "Billing::ChargeWorker".
// For an ActiveJob that is the job's own class, not that of the adapter's wrapper.
func RouteShoryuken() Router {
	return func(m *Message) string {
		class := m.Attributes["shoryuken_class"].Value
		wrapper := strings.Contains(class, "ActiveJob::") && strings.HasSuffix(class, "::JobWrapper")
		if class == "" || wrapper {
			return jsonScalarAt(m.Body, "job_class")
		}
		return class
	}
}

func jsonScalarAt(data []byte, path ...string) string {
	for _, name := range path {
		data = parseJSONObject(data)[name]
	}
	if bytes.IndexAny(data, "{[") == 0 {
		return ""
	}
	var text string
	if json.Unmarshal(data, &text) != nil {
		return string(data) // a number, a boolean, or nothing
	}
	return text
}
