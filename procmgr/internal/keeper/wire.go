// Package keeper runs the process that is the parent of all supervised ones.
//
// The keeper is this same executable, started again. It forks, measures, signals
// and reaps, and kills everything when its connection closes. So limits hold
// while the host program is busy, and nothing survives the host's SIGKILL.
package keeper

import (
	"errors"
	"syscall"
	"time"
)

// A Launch is a program to run, already cleared by the policy.
type Launch struct {
	Path, Dir string
	Argv, Env []string
	Limits    Limits
}

// Limits is procmgr.Limits.
type Limits struct {
	Memory      int64
	CPUPercent  float64
	Throttle    bool
	CPUTime     time.Duration
	Descriptors int
	Processes   int
}

// Stats is procmgr.Stats.
type Stats struct {
	Time                            time.Time
	CPUPercent                      float64
	CPUTime                         time.Duration
	Memory, PeakMemory              int64
	Processes, Threads, Descriptors int
	BytesRead, BytesWritten         int64
}

// Sandbox is procmgr.Sandbox.
type Sandbox struct {
	Read, Write  []string
	AllowNetwork bool
}

// Options hold for every launch of one keeper.
type Options struct {
	Sandbox     *Sandbox
	AllowSetuid bool
}

// The causes that the keeper finds by itself. Any other comes from [Client.Stop].
const (
	CauseExit        = "exit"
	CauseSignal      = "signal"
	CauseMemory      = "memory_limit"
	CauseCPU         = "cpu_limit"
	CauseCPUTime     = "cpu_time_limit"
	CauseDescriptors = "descriptor_limit"
	CauseProcesses   = "process_limit"
	CauseShutdown    = "shutdown"
	CauseLost        = "supervisor_lost"
)

// A Report describes a tree, running or ended.
type Report struct {
	Stats   Stats
	History []Stats

	Cause  string // empty while it runs
	Code   int    // -1 unless the root exited by itself
	Signal string // what killed the root, such as "SIGTERM"
	Forced bool   // SIGKILL was needed or asked for
}

// ErrGone is the error of a request to a keeper that has ended.
var ErrGone = errors.New("the supervising process has ended")

// A request has one of its pointers set. A launch comes with three descriptors.
type request struct {
	Seq     uint64 // if not zero, what the reply must carry
	Tag     uint64 // the tree
	Options *Options
	Launch  *Launch
	Stop    *stop
	Measure *measure
}

type stop struct {
	Cause string
	Grace time.Duration
}

type measure struct{ History bool }

// A reply with no Seq says that a tree has ended.
type reply struct {
	Seq, Tag uint64
	PID      int
	Report   Report
	Errno    syscall.Errno
	Error    string
}
