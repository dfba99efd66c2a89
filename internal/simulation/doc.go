// Package simulation runs the real batch protocol against a simulated Kafka, ClickHouse and etcd, in
// simulated time, under faults that are drawn from a seed. It holds only tests.
//
//	go test ./internal/simulation                                      # 1,000 schedules
//	go test ./internal/simulation -run Schedules -schedules 100000     # more
//	go test ./internal/simulation -run Schedules -seed 42 -v           # one, with its trace
//
// Every call to a server waits for one scheduler, which lets one thing happen at a time, so a seed
// always gives the same trace.
package simulation
