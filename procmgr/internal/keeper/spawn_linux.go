package keeper

import (
	"errors"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func (s *system) spawn(launch *Launch, attr *syscall.ProcAttr, tag uint64) (pid int, err error) {
	// The child inherits the tag, so there is no moment at which it lacks it.
	if err := unix.Setrlimit(tagLimit, &unix.Rlimit{Cur: tag, Max: unix.RLIM_INFINITY}); err != nil {
		return 0, err
	}
	if s.sandbox == nil {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		attr.Sys.Pdeathsig = syscall.SIGKILL
		pid, held, err := s.fork(launch, attr)
		if held {
			_ = unix.PtraceDetach(pid) // It fails only if the child has been killed.
		}
		return pid, err
	}
	done := make(chan struct{})
	s.sandboxed <- func(entering error) {
		defer close(done)
		if err = entering; err == nil {
			pid, _, err = s.fork(launch, attr)
		}
	}
	<-done
	go s.awaitLaunch()
	return pid, err
}

// awaitLaunch has a thread enter the sandbox ahead of time, fork once and be thrown away.
// Its end releases the child, which thus never shares its sandbox with a part of the keeper.
func (s *system) awaitLaunch() {
	runtime.LockOSThread()
	err := s.sandbox.enter()
	(<-s.sandboxed)(err)
}

// fork starts a child with its rlimits. Go cannot set those between fork and exec, so
// the child is held at its first instruction by ptrace. Where that is forbidden,
// they are set just after the start.
func (s *system) fork(launch *Launch, attr *syscall.ProcAttr) (pid int, held bool, err error) {
	if !s.options.AllowSetuid {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return 0, false, err
		}
	}
	limits := rlimits(launch.Limits)
	// Under ptrace a setuid program would lose its rights.
	attr.Sys.Ptrace = s.sandbox != nil || len(limits) > 0 && !s.options.AllowSetuid
	pid, err = syscall.ForkExec(launch.Path, launch.Argv, attr) //nolint:gosec // The policy has cleared it.
	if attr.Sys.Ptrace && (errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.ENOSYS)) {
		attr.Sys.Ptrace = false
		pid, err = syscall.ForkExec(launch.Path, launch.Argv, attr) //nolint:gosec // The policy has cleared it.
	}
	if err != nil {
		return 0, false, err
	}
	if attr.Sys.Ptrace {
		if status, _, err := wait(pid, syscall.WALL, nil); err != nil || !status.Stopped() {
			return 0, false, errors.New("it was killed as it started")
		}
	}
	for resource, value := range limits {
		if err := lower(pid, resource, value); err != nil {
			_ = syscall.Kill(pid, syscall.SIGKILL) // The next census reaps it.
			return 0, false, errors.New("its limits could not be set: " + err.Error())
		}
	}
	return pid, attr.Sys.Ptrace, nil
}

// rlimits are the kernel's backstop for each process. They lie just past the
// tree's limits, so that sampling can see those exceeded and name the cause.
func rlimits(l Limits) map[int]uint64 {
	limits := map[int]uint64{}
	if l.Descriptors > 0 {
		limits[unix.RLIMIT_NOFILE] = uint64(l.Descriptors) + 1
	}
	if seconds := l.CPUTime / time.Second; l.CPUTime > 0 {
		limits[unix.RLIMIT_CPU] = uint64(seconds) + 2
	}
	return limits
}

func lower(pid, resource int, value uint64) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, resource, nil, &limit); err != nil {
		return err
	}
	value = min(value, limit.Max)
	return unix.Prlimit(pid, resource, &unix.Rlimit{Cur: value, Max: value}, nil)
}
