package sqsx

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"
)

// EntryError is the failure of one entry in a batch call that otherwise worked.
func EntryError(entry types.BatchResultErrorEntry) error {
	fault := smithy.FaultServer
	if entry.SenderFault {
		fault = smithy.FaultClient
	}
	return &smithy.GenericAPIError{Code: aws.ToString(entry.Code), Message: aws.ToString(entry.Message), Fault: fault}
}

// Code is the error code that SQS gave, or "" if err did not come from SQS.
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// IsDenied reports whether IAM or KMS refused the call.
func IsDenied(err error) bool {
	return strings.Contains(Code(err), "AccessDenied")
}

// IsMissing reports whether the queue does not exist.
func IsMissing(err error) bool {
	_, typed := errors.AsType[*types.QueueDoesNotExist](err)
	return typed || strings.HasSuffix(Code(err), "NonExistentQueue")
}

// IsExpired reports whether the credentials have expired.
func IsExpired(err error) bool {
	return strings.HasPrefix(Code(err), "ExpiredToken")
}

// IsTransient reports whether the same call may well work if made again.
func IsTransient(err error) bool {
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorFault() == smithy.FaultServer {
		return true
	}
	// The SDK does not retry these by itself.
	passing := []string{"KmsThrottled", "KMS.ThrottlingException", "OverLimit"}
	return errors.Is(err, context.DeadlineExceeded) || IsExpired(err) || slices.Contains(passing, Code(err)) ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
