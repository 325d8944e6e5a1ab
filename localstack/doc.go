// Package localstack holds the suite that runs against any SQS endpoint, and a
// compose file that provides one. README.md says how to run it.
package localstack
