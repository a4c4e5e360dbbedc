package keeper

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	idlePeriod     = historyPeriod
	shortestPeriod = 2 * time.Millisecond

	// tagLimit carries a tree's tag. Linux has ignored this limit since 2.4, yet it is
	// inherited through fork, exec and setsid, and is kept when the environment is cleared.
	tagLimit = unix.RLIMIT_LOCKS
)

// A system is what the keeper needs of Linux. As a subreaper it adopts every
// orphan, so each tree is found by walking down from the keeper's own children.
type system struct {
	options Options
	sandbox *sandbox
	// sandboxed leads to a thread that has tried to enter the sandbox.
	sandboxed chan func(entering error)
	procfs    *procfs
	owners    map[int]*tree // of the orphans that are not reaped yet
}

// executable works even if the file has been replaced since the start.
func executable() (string, error) { return "/proc/self/exe", nil }

func newSystem(options Options) (s *system, err error) {
	s = &system{options: options, procfs: newProcfs(), owners: map[int]*tree{}}
	if _, ok := s.procfs.stat(os.Getpid()); !ok {
		return nil, errors.New("/proc cannot be read: mount it")
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(tagLimit, &limit); err != nil || limit.Max != unix.RLIM_INFINITY {
		return nil, errors.New("the hard limit on file locks is set: make it unlimited (ulimit -Hx)")
	}
	if options.Sandbox != nil {
		s.sandbox, err = newSandbox(*options.Sandbox)
	}
	return s, err
}

func (s *system) close() {
	if s.sandbox != nil {
		unix.Close(s.sandbox.ruleset)
	}
}

func (s *system) takeOffice() error {
	if s.sandbox != nil {
		s.sandboxed = make(chan func(error))
		go s.awaitLaunch()
	}
	// Not being dumpable keeps children of the same user out of the keeper's memory and descriptors.
	return errors.Join(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// census gives each orphan to its tree, and reaps those that have ended.
// One that belongs to none has shed its tag to hide, and is killed.
func (s *system) census(trees map[uint64]*tree) {
	roots := make(map[int]bool, len(trees))
	for _, t := range trees {
		roots[t.root], t.orphans = true, nil
	}
	s.procfs.refresh()
	for _, pid := range s.procfs.children(os.Getpid(), false) {
		if roots[pid] {
			continue
		}
		t := s.owners[pid]
		if t == nil {
			t = s.ownerOf(pid, trees)
		}
		if t == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
			_, _, _ = wait(pid, syscall.WNOHANG|syscall.WALL, nil)
			continue
		}
		// Even a reaped one is listed, since it may have left orphans that this census missed.
		s.owners[pid], t.orphans = t, append(t.orphans, pid)
		var usage syscall.Rusage
		if _, reaped, _ := wait(pid, syscall.WNOHANG|syscall.WALL, &usage); reaped {
			t.reapedCPU += cpuOf(&usage)
			delete(s.owners, pid)
		}
	}
}

func (s *system) ownerOf(pid int, trees map[uint64]*tree) *tree {
	if t := trees[tagOf(pid)]; t != nil {
		return t
	}
	m, _ := s.procfs.stat(pid)
	for _, t := range trees {
		if before, ok := t.seen[pid]; m.session == t.root || ok && before.born == m.born {
			return t
		}
	}
	return nil
}

func tagOf(pid int) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(pid, tagLimit, nil, &limit) != nil {
		return 0
	}
	return limit.Cur
}

// members lists parents before their children, so no CPU time is counted twice.
func (s *system) members(t *tree, wanted detail) (members []member) {
	self := os.Getpid()
	t.seen = map[int]member{}
	visit := func(pid, parent int) {
		m, ok := s.procfs.stat(pid)
		// With any other parent, the pid has been reused since it was listed.
		if _, twice := t.seen[pid]; !ok || twice || m.parent != parent && m.parent != self {
			return
		}
		s.procfs.complete(&m, wanted)
		t.seen[pid], members = m, append(members, m)
	}
	visit(t.root, self)
	for _, pid := range t.orphans {
		if s.owners[pid] == t {
			visit(pid, self)
		}
	}
	for i := 0; i < len(members); i++ { //nolint:intrange // The list grows on the way.
		if m := members[i]; !m.ended {
			for _, pid := range s.procfs.children(m.pid, m.threads == 1) {
				visit(pid, m.pid)
			}
		}
	}
	// Between vfork and exec a child is in its parent's memory.
	for i := 1; i < len(members); i++ {
		if m := &members[i]; !m.ended && sharesMemory(m.pid, m.parent) {
			m.memory = 0
		}
	}
	return members
}

func sharesMemory(a, b int) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}

// signal pins the pid first, and then makes sure that it still means the same process.
func (m member) signal(signal syscall.Signal) {
	pinned, err := unix.PidfdOpen(m.pid, 0)
	if err == nil {
		defer unix.Close(pinned)
	}
	if now, ok := new(procfs).stat(m.pid); !ok || now.born != m.born {
		return
	}
	if err == nil {
		_ = unix.PidfdSendSignal(pinned, signal, nil, 0) // It may have ended.
	} else {
		_ = syscall.Kill(m.pid, signal) // Linux before 5.3 cannot pin.
	}
}

// hasEnded reports on a child without reaping it.
func hasEnded(pid int) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err == nil && info.Signo != 0
}

func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}

// killTagged is how the host cleans up after a keeper that was killed.
func killTagged(ours func(tag uint64) bool) {
	p := new(procfs)
	for found, deadline := true, time.Now().Add(lastSweep); found && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		found = false
		for _, pid := range numbersIn("/proc") {
			// The birth is read first, so the tag is that process's or the signal is not sent.
			if m, ok := p.stat(pid); ok && !m.ended && ours(tagOf(pid)) {
				m.signal(syscall.SIGKILL)
				found = true
			}
		}
	}
}
