// Package e2e tests the real binary, one worker at a time, from a Kafka topic to a ClickHouse table.
package e2e
