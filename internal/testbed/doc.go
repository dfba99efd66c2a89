// Package testbed runs real servers on loopback for the tests, the demo and the benchmark.
//
// This package holds what they share: free ports, child processes, a TCP proxy and Eventually.
// Each server has a package of its own, so that a test links only what it uses:
//
//	chtest      ClickHouse, and an HTTP proxy that makes inserts go wrong
//	kafkatest   a Kafka broker, topics and a producer
//	etcdtest    etcd, in this process or as a cluster of child processes
//	workertest  the millrace binary and a client of its REST API
//
// A function that takes a testing.TB fails the test on an error and cleans up after it. Those named
// Start take a context and return an error instead, for programs. No TestMain is needed: when this
// process ends, however it ends, its children are killed and their files removed.
//
//	func TestLoad(t *testing.T) {
//		db := chtest.NewDB(t)
//		db.Exec("CREATE TABLE events (id UInt64) ENGINE MergeTree ORDER BY id " + chtest.Window)
//
//		kafka := kafkatest.Shared(t)
//		topic := kafka.Topic(t, 4)
//		kafka.Send(t, topic, 0, `{"id": 1}`, `{"id": 2}`)
//
//		worker := workertest.New(t, "--kafka", kafka.Brokers())
//		testbed.Must(t, worker.Create(t.Context(), "events", map[string]string{
//			"topics": topic, "clickhouse.url": db.URL, "clickhouse.database": db.Name, "clickhouse.table": "events",
//		}))
//		testbed.Eventually(t, "both rows land", func() bool { return db.Int("SELECT count() FROM events") == 2 })
//	}
package testbed
