// Package faults tests clusters of real workers: how they share work, and that every row lands once
// and in order while workers and servers fail. It holds only tests; docs/testing.md says how to run more.
package faults
