name: sqsbreaker

services:
  localstack:
    image: localstack/localstack:4.14.0 # later images need an auth token
    ports: ["127.0.0.1:4566:4566"]
    environment:
      SERVICES: sqs
    volumes:
      - ./queues.sh:/etc/localstack/init/ready.d/queues.sh:ro
    healthcheck:
      # queues.sh makes this queue last.
      test: [CMD, awslocal, sqs, get-queue-url, --region, us-east-1, --queue-name, orders.fifo]
      interval: 2s
      retries: 60

  redis:
    image: redis:7
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
