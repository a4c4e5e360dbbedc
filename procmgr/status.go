package procmgr

import (
	"fmt"
	"time"
)

// A Cause is why a process ended.
type Cause string

// The causes. Of several, the first is the one reported.
const (
	CauseExit        Cause = "exit"    // it exited by itself, with any code
	CauseSignal      Cause = "signal"  // a signal that the manager did not send
	CauseStopped     Cause = "stopped" // its owner asked
	CauseTimeout     Cause = "timeout"
	CauseUnhealthy   Cause = "unhealthy" // its service's health check failed
	CauseMemory      Cause = "memory_limit"
	CauseCPU         Cause = "cpu_limit" // [Limits.CPUPercent]
	CauseCPUTime     Cause = "cpu_time_limit"
	CauseDescriptors Cause = "descriptor_limit"
	CauseProcesses   Cause = "process_limit"
	CauseShutdown    Cause = "shutdown"        // the manager was closed
	CauseLost        Cause = "supervisor_lost" // the helper was killed, so the tree was too
)

// Status describes a process.
type Status struct {
	PID     int
	Program string // as the Spec has it
	Args    []string
	Service string // the service that it is a copy of, if any
	Limits  Limits // with the defaults filled in

	Started, Deadline time.Time
	// StdinUnsent is the bytes that were accepted but have not reached the process.
	StdinUnsent int

	// End is nil until the whole tree has ended and all its output is in.
	End *End
}

// An End says how a process ended.
type End struct {
	Time  time.Time
	Cause Cause
	// Code is the exit code, or -1 if there is none. Signal then names what killed it, such as "SIGTERM".
	Code   int
	Signal string
	// Forced says that the manager sent SIGKILL to some of the tree.
	Forced bool
}

// String sums up the end, such as "exit code 3", "SIGSEGV" or "timeout".
func (e End) String() string {
	switch e.Cause {
	case CauseExit:
		return fmt.Sprintf("exit code %d", e.Code)
	case CauseSignal:
		return e.Signal
	}
	return string(e.Cause)
}

// Stats are sums over a tree at one time. For one that has ended, only the totals and the peak are not zero.
type Stats struct {
	Time time.Time
	// CPUPercent covers about the last second; 100 is one core.
	CPUPercent float64
	CPUTime    time.Duration
	// Memory is resident bytes, and PeakMemory the most that was sampled.
	Memory, PeakMemory              int64
	Processes, Threads, Descriptors int
	// These count all reads and writes on Linux, and those of disks on macOS.
	BytesRead, BytesWritten int64
}
