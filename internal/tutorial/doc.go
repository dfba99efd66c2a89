// Package tutorial checks that docs/tutorial.md works as written. It holds only tests.
//
// The test reads the page and runs the commands of each "sh" block in order. The millrace commands run the real
// binary. The command-line tools of Kafka and ClickHouse need not be installed: the test makes the same requests to
// the test bed's servers. A "text" block is the expected output of the last command before it.
package tutorial
