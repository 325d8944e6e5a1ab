package fakesqs

import (
	"cmp"
	"fmt"
	"net/http"
)

// A refusal is an SQS error. It has two names: the SDK picks its Go type by
// shape, and reports code, the Query protocol's name, as ErrorCode.
type refusal struct {
	shape, code string
	status      int
	message     string
}

const queryPrefix = "AWS.SimpleQueueService."

// irregular lists the errors that are not a 400 with one name.
var irregular = []refusal{
	{shape: "QueueDoesNotExist", code: queryPrefix + "NonExistentQueue"},
	{shape: "QueueNameExists", code: "QueueAlreadyExists"},
	{shape: "BatchEntryIdsNotDistinct", code: queryPrefix + "BatchEntryIdsNotDistinct"},
	{shape: "BatchRequestTooLong", code: queryPrefix + "BatchRequestTooLong"},
	{shape: "EmptyBatchRequest", code: queryPrefix + "EmptyBatchRequest"},
	{shape: "InvalidBatchEntryId", code: queryPrefix + "InvalidBatchEntryId"},
	{shape: "TooManyEntriesInBatchRequest", code: queryPrefix + "TooManyEntriesInBatchRequest"},
	{shape: "MessageNotInflight", code: queryPrefix + "MessageNotInflight"},
	{shape: "UnsupportedOperation", code: queryPrefix + "UnsupportedOperation"},
	{shape: "PurgeQueueInProgress", code: queryPrefix + "PurgeQueueInProgress", status: http.StatusForbidden},
	{shape: "InvalidParameterValueException", code: "InvalidParameterValue"},
	{shape: "MissingRequiredParameterException", code: "MissingParameter"},
	{shape: "KmsThrottled", code: "KMS.ThrottlingException"},
	{shape: "KmsAccessDenied", code: "KMS.AccessDeniedException"},
	{shape: "AccessDeniedException", code: "AccessDenied", status: http.StatusForbidden},
	{shape: "ExpiredTokenException", code: "ExpiredToken", status: http.StatusForbidden},
	{shape: "UnrecognizedClientException", code: "InvalidClientTokenId", status: http.StatusForbidden},
	{shape: "InvalidSignatureException", code: "SignatureDoesNotMatch", status: http.StatusForbidden},
	{shape: "OverLimit", code: "OverLimit", status: http.StatusForbidden},
	{shape: "ReceiptHandleIsInvalid", code: "ReceiptHandleIsInvalid", status: http.StatusNotFound},
	{shape: "InternalError", code: "InternalError", status: http.StatusInternalServerError},
	{shape: "InternalFailure", code: "InternalFailure", status: http.StatusInternalServerError},
	{shape: "ServiceUnavailable", code: "ServiceUnavailable", status: http.StatusServiceUnavailable},
}

// refuse builds the error that has name as either of its names.
func refuse(name, format string, args ...any) *refusal {
	r := refusal{shape: name, code: name}
	for _, known := range irregular {
		if name == known.shape || name == known.code {
			r = known
			break
		}
	}
	r.status = cmp.Or(r.status, http.StatusBadRequest)
	r.message = fmt.Sprintf(format, args...)
	return &r
}

func invalid(parameter, reason string) *refusal {
	return refuse("InvalidParameterValue", "Value for parameter %s is invalid. Reason: %s.", parameter, reason)
}

func missing(parameter string) *refusal {
	return refuse("MissingParameter", "The request must contain the parameter %s.", parameter)
}

func noSuchQueue() *refusal {
	return refuse("QueueDoesNotExist", "The specified queue does not exist.")
}

// outside refuses a parameter that is given and not within low to high.
func outside(parameter string, value *int, low, high int) *refusal {
	if value == nil || low <= *value && *value <= high {
		return nil
	}
	return invalid(parameter, fmt.Sprintf("Must be between %d and %d, and is %d", low, high, *value))
}

type errorBody struct {
	Type    string `json:"__type"`
	Message string `json:"message"`
}

func (r *refusal) senderFault() bool { return r.status < http.StatusInternalServerError }

func (r *refusal) reply() *reply {
	reply := encode(r.status, &errorBody{Type: "com.amazonaws.sqs#" + r.shape, Message: r.message})
	party := "Receiver"
	if r.senderFault() {
		party = "Sender"
	}
	reply.header.Set("X-Amzn-Query-Error", r.code+";"+party)
	return reply
}
