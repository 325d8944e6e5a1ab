#!/bin/sh
# Makes the queues orders and orders.fifo, each with a dead-letter queue.
# LocalStack runs it at start. It is safe to run again.
set -eu

sqs() {
	awslocal sqs "$@" --region us-east-1 --output text
}

# create NAME DEAD_LETTER_NAME [MORE_ATTRIBUTES]
create() {
	more=${3:+,$3}
	url=$(sqs create-queue --queue-name "$2" --query QueueUrl \
		--attributes '{"MessageRetentionPeriod":"1209600"'"$more"'}')
	arn=$(sqs get-queue-attributes --queue-url "$url" --attribute-names QueueArn --query Attributes.QueueArn)
	policy='{\"deadLetterTargetArn\":\"'$arn'\",\"maxReceiveCount\":\"5\"}'
	sqs create-queue --queue-name "$1" --query QueueUrl \
		--attributes '{"VisibilityTimeout":"30","RedrivePolicy":"'"$policy"'"'"$more"'}'
}

create orders orders-dlq
create orders.fifo orders-dlq.fifo '"FifoQueue":"true"'
