package main

import (
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"
	"time"
)

type usage struct {
	CPU     time.Duration
	PeakMiB float64
}

// cpuTime is this process's user and system time so far.
func cpuTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // it fails only on bad arguments
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// peakMiB is this process's peak resident memory, or NaN off Linux. The figure
// of getrusage will not do, because a child inherits its parent's.
func peakMiB() float64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	if _, err := fmt.Sscan(rest, &kiB); err != nil {
		return math.NaN()
	}
	return kiB / 1024
}
