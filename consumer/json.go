package consumer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// JSON makes a handler that decodes each body into a T, with [json.Unmarshal].
//
// A body that does not decode, or is null, never reaches handle. Its message is
// dead-lettered as by [Permanent], and no breaker counts it.
func JSON[T any](handle func(context.Context, *Message, T) error) Handler {
	return func(ctx context.Context, m *Message) error {
		var value T
		if err := json.Unmarshal(m.Body, &value); err != nil {
			return undecodable(jsonErrorWithoutBody(err))
		}
		// Unmarshal takes null for any type, and leaves the zero value.
		if string(bytes.TrimSpace(m.Body)) == "null" {
			return undecodable(errors.New("the JSON is null"))
		}
		return handle(ctx, m, value)
	}
}

// jsonErrorWithoutBody says what is wrong and where. The errors of encoding/json
// quote the input, which must stay out of logs.
func jsonErrorWithoutBody(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field != "" {
			return fmt.Errorf("the JSON field %s does not fit %v", mismatch.Field, mismatch.Type)
		}
		return fmt.Errorf("the JSON value at byte %d does not fit %v", mismatch.Offset, mismatch.Type)
	}
	return fmt.Errorf("a JSON value was refused by its Go type, with a %T", err)
}
