//go:build linux || darwin

package keeper

import (
	"cmp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// leftoverGrace is how long descendants have between SIGTERM and SIGKILL once the root has ended by itself.
	leftoverGrace = 2 * time.Second
	// endingPeriod is how often a tree that has been told to end is looked at, beside when a child of the keeper ends.
	endingPeriod = 50 * time.Millisecond
)

// A member is one process of a tree. Its pid and birth together are never reused.
type member struct {
	pid, parent, group, session int
	born                        uint64
	ended                       bool

	cpu                  time.Duration
	memory               int64
	threads, descriptors int
	read, written        int64
}

// A tree is a launched process and all its descendants.
type tree struct {
	// root is reaped last, so its pid names its process group throughout.
	root      int
	rootEnded bool
	seen      map[int]member // the last walk
	// orphans are the keeper's other children from this tree, as of the last census.
	orphans []int
	due     time.Time

	meter
	cause    string
	termOwed bool
	killAt   time.Time // zero until the tree is told to end
	forced   bool
}

func newTree(root int, limits Limits) *tree {
	t := &tree{root: root, meter: newMeter(limits)}
	t.due = t.nextSample()
	return t
}

func (t *tree) noticeRoot() {
	if t.rootEnded || !hasEnded(t.root) {
		return
	}
	t.rootEnded, t.due = true, time.Time{}
	if t.killAt.IsZero() {
		t.termOwed, t.killAt = true, time.Now().Add(leftoverGrace)
	}
}

// stop can only bring the end forward. The first cause stands, and a root that had ended has its own.
func (t *tree) stop(cause string, grace time.Duration) {
	if t.noticeRoot(); !t.rootEnded {
		t.cause = cmp.Or(t.cause, cause)
	}
	if at := time.Now().Add(grace); t.killAt.IsZero() || at.Before(t.killAt) {
		t.termOwed = grace > 0 && (t.termOwed || t.killAt.IsZero())
		t.killAt = at
	}
	t.due = time.Time{}
}

// tend measures the tree, enforces its limits and sends the signals that are due.
// It reports whether nothing is left.
func (t *tree) tend(s *system) (empty bool) {
	wanted := t.wanted(t.rootEnded)
	members := s.members(t, wanted)
	t.measure(members, wanted)
	if t.rootEnded && len(t.orphans) == 0 && t.stats.Processes == 0 {
		return true
	}
	if cause := t.exceeded(); cause != "" {
		// Descendants that break a limit are the cause even if the root has left.
		t.stop(cause, 0)
		t.cause = cmp.Or(t.cause, cause)
	}
	t.due = t.nextSample()
	if now := time.Now(); !t.killAt.IsZero() && !now.Before(t.killAt) {
		t.signal(members, syscall.SIGKILL)
		t.forced = t.forced || t.stats.Processes > 0
		// Again soon, for what was forked meanwhile; less often for what cannot be killed.
		t.due = now.Add(min(max(now.Sub(t.killAt), time.Millisecond), time.Second))
		return false
	}
	if t.termOwed {
		t.signal(members, syscall.SIGTERM)
	}
	if wasPaused := t.paused; t.throttle() {
		t.signal(members, syscall.SIGSTOP)
	} else if wasPaused || t.termOwed {
		t.signal(members, syscall.SIGCONT)
	}
	if t.termOwed = false; !t.killAt.IsZero() {
		t.due = time.Now().Add(min(time.Until(t.due), time.Until(t.killAt), endingPeriod))
	}
	return false
}

// signal reaches the root's group in one step, which a fork cannot escape, and then the rest.
func (t *tree) signal(members []member, signal syscall.Signal) {
	_ = syscall.Kill(-t.root, signal) // The group may be empty.
	for _, m := range members {
		if m.group != t.root && !m.ended {
			m.signal(signal)
		}
	}
}

// reap collects the root of an empty tree.
func (t *tree) reap() Report {
	var usage syscall.Rusage
	status, _, _ := wait(t.root, 0, &usage) // It is known to have ended.
	t.stats.CPUTime = max(t.stats.CPUTime, t.reapedCPU+cpuOf(&usage))
	t.stats.CPUPercent = 0
	r := Report{Stats: t.stats, History: t.history, Cause: cmp.Or(t.cause, CauseExit), Code: status.ExitStatus(), Forced: t.forced}
	if status.Signaled() {
		r.Cause, r.Signal = cmp.Or(t.cause, CauseSignal), cmp.Or(unix.SignalName(status.Signal()), status.Signal().String())
		// The kernel's own limit came before a sample did.
		if t.cause == "" && t.limits.CPUTime > 0 && t.stats.CPUTime > t.limits.CPUTime {
			r.Cause = CauseCPUTime
		}
	}
	return r
}

func wait(pid, options int, usage *syscall.Rusage) (status syscall.WaitStatus, changed bool, err error) {
	for {
		got, err := syscall.Wait4(pid, &status, options, usage)
		if err != syscall.EINTR {
			return status, got == pid, err
		}
	}
}

func cpuOf(usage *syscall.Rusage) time.Duration {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
