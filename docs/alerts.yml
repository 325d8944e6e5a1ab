# Prometheus alert rules for the metrics in telemetry.md. Tune the times to your service.
groups:
  - name: sqsbreaker
    rules:
      # Not "open", which each probe interrupts.
      - alert: SQSBreakerNotClosed
        expr: min by (sqsbreaker_breaker) (sqsbreaker_breaker_state{sqsbreaker_state="closed"}) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Breaker {{ $labels.sqsbreaker_breaker }} has not closed for 5 minutes
          description: Its messages are waiting. `sqsbreaker status` shows the last error and the next probe.

      - alert: SQSBreakerStoreDegraded
        expr: sqsbreaker_store_degraded == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis"
          description: It runs on its own breakers and its share of each rate limit, and sees no new operator order.

      - alert: SQSBreakerDeadLetters
        expr: sum by (messaging_destination_name, sqsbreaker_worker) (increase(sqsbreaker_messages_dead_lettered_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Messages of {{ $labels.messaging_destination_name }} were dead-lettered
          description: "`sqsbreaker dlq list` shows why."

      - alert: SQSBreakerUnhandledMessages
        expr: sum by (messaging_destination_name) (rate(sqsbreaker_messages_unhandled_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Messages of {{ $labels.messaging_destination_name }} keep being left to SQS
          description: No worker takes their type, or they cannot be deleted or dead-lettered. The log says which.

      - alert: SQSBreakerOldMessages
        expr: histogram_quantile(0.9, sum by (le, messaging_destination_name, sqsbreaker_worker) (rate(sqsbreaker_messages_age_seconds_bucket[10m]))) > 900
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Messages of {{ $labels.messaging_destination_name }} are over 15 minutes old when they run
          description: The worker is behind, or is retrying the same messages.

      - alert: SQSBreakerRequestsFailing
        expr: >-
          sum by (messaging_destination_name, messaging_operation_name) (rate(messaging_client_operation_duration_seconds_count{messaging_system_name="aws.sqs", error_type!=""}[5m]))
          / sum by (messaging_destination_name, messaging_operation_name) (rate(messaging_client_operation_duration_seconds_count{messaging_system_name="aws.sqs"}[5m]))
          > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Over a tenth of {{ $labels.messaging_operation_name }} calls on {{ $labels.messaging_destination_name }} fail
          description: The error_type label has the code that SQS gave. `sqsbreaker doctor` checks permissions.
