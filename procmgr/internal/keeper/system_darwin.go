package keeper

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

const (
	idlePeriod     = 100 * time.Millisecond
	shortestPeriod = 10 * time.Millisecond

	zombie = 5 // SZOMB
)

// A system is what the keeper needs of macOS. That has no subreaper, so a tree is
// its root's session, the members seen before, and their descendants.
type system struct {
	all []member
}

func executable() (string, error) { return os.Executable() }

func newSystem(options Options) (*system, error) {
	if options.Sandbox != nil {
		return nil, fmt.Errorf("the sandbox needs Linux: %w", errors.ErrUnsupported)
	}
	return new(system), nil
}

func (*system) close() {}

func (*system) takeOffice() error { return nil }

func (*system) spawn(launch *Launch, attr *syscall.ProcAttr, _ uint64) (int, error) {
	return syscall.ForkExec(launch.Path, launch.Argv, attr)
}

func memberOf(info *unix.KinfoProc) member {
	return member{
		pid: int(info.Proc.P_pid), parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid),
		born: uint64(info.Proc.P_starttime.Nano()), ended: info.Proc.P_stat == zombie, //nolint:gosec // It is never negative.
	}
}

func (s *system) census(map[uint64]*tree) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return // The last census stands until the next.
	}
	s.all = s.all[:0]
	for i := range infos {
		m := memberOf(&infos[i])
		m.session, _ = unix.Getsid(m.pid) // A zombie has none.
		s.all = append(s.all, m)
	}
}

func (s *system) members(t *tree, wanted detail) (members []member) {
	found := map[int]member{}
	for grew := true; grew; {
		grew = false
		for _, m := range s.all {
			before, seen := t.seen[m.pid]
			_, child := found[m.parent]
			if _, twice := found[m.pid]; !twice && !m.ended && (m.session == t.root || child || seen && before.born == m.born) {
				m.complete(wanted)
				found[m.pid], members, grew = m, append(members, m), true
			}
		}
	}
	// A parent's figures do not include the children that it has reaped. The root's are read when it is reaped.
	for pid, before := range t.seen {
		if found[pid].born != before.born && pid != t.root {
			t.reapedCPU += before.cpu
		}
	}
	t.seen = found
	return members
}

// complete leaves a figure at zero if the process has ended meanwhile.
func (m *member) complete(wanted detail) {
	p := &process.Process{Pid: int32(m.pid)} //nolint:gosec // A pid fits.
	if times, err := p.Times(); err == nil {
		m.cpu = time.Duration((times.User + times.System) * float64(time.Second))
	}
	if memory, err := p.MemoryInfo(); err == nil {
		m.memory = int64(memory.RSS) //nolint:gosec // It fits.
	}
	threads, _ := p.NumThreads()
	m.threads = int(threads)
	if wanted&descriptors != 0 {
		open, _ := p.NumFDs()
		m.descriptors = int(open)
	}
	if wanted&traffic != 0 {
		if disk, err := p.IOCounters(); err == nil {
			m.read, m.written = int64(disk.DiskReadBytes), int64(disk.DiskWriteBytes) //nolint:gosec // They fit.
		}
	}
}

// signal makes sure that the pid still means the same process.
func (m member) signal(signal syscall.Signal) {
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", m.pid); err == nil && memberOf(info).born == m.born {
		_ = syscall.Kill(m.pid, signal) // It may have ended.
	}
}

// hasEnded reports on a child without reaping it.
func hasEnded(pid int) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && memberOf(info).ended
}

// hasChildren is about orphans, which macOS never gives to the keeper.
func hasChildren() bool { return false }

// killTagged cannot find a killed keeper's trees: macOS does not show another process's rlimits.
func killTagged(func(tag uint64) bool) {}
