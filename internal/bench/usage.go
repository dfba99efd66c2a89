package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"millrace/internal/testbed"
)

// cpuTimes are the CPU-seconds of each process.
type cpuTimes struct{ worker, server, broker float64 }

// measure gives the time and the CPU that load takes. The worker may be nil.
func (b *bench) measure(worker *testbed.Process, load func() error) (result, error) {
	before, err := b.cpuTimes(worker)
	if err != nil {
		return result{}, err
	}
	began := time.Now()
	if err := load(); err != nil {
		return result{}, err
	}
	elapsed := time.Since(began)
	after, err := b.cpuTimes(worker)
	cpu := cpuTimes{after.worker - before.worker, after.server - before.server, after.broker - before.broker}
	return result{elapsed: elapsed, cpu: cpu}, err
}

func (b *bench) cpuTimes(worker *testbed.Process) (cpuTimes, error) {
	var c cpuTimes
	var errs [3]error
	c.server, errs[0] = cpuSeconds(b.server.Pid())
	if b.broker.Process != nil {
		c.broker, errs[1] = cpuSeconds(b.broker.Process.Pid())
	}
	if worker != nil {
		c.worker, errs[2] = cpuSeconds(worker.Pid())
	}
	return c, errors.Join(errs[:]...)
}

func cpuSeconds(pid int) (float64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The name, in brackets, may hold spaces. The 12th and 13th fields after it count hundredths of a second.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system float64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	return (user + system) / 100, err
}

// peakMiB is the most memory that the process has had resident.
func peakMiB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
