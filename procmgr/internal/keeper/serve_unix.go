//go:build linux || darwin

package keeper

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

const (
	processName = "procmgr-keeper"
	marker      = "PROCMGR_KEEPER"
	linkFD      = 3
	// lastSweep is how long a closing keeper goes on killing.
	lastSweep = 10 * time.Second
)

// init turns the process into a keeper if it was started as one. The host's main then never runs.
func init() {
	if len(os.Args) != 1 || os.Args[0] != processName || os.Getenv(marker) == "" {
		return
	}
	// The main thread stays parked, so a thread that is thrown away is never that one.
	ended := make(chan error)
	go func() { ended <- serve() }()
	if err := <-ended; err != nil {
		fmt.Fprintln(os.Stderr, processName+":", err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// A keeper's state belongs to one goroutine. Since that alone reaps, the pid of a
// child that it has not reaped cannot have been reused.
type keeper struct {
	link   *link
	system *system
	trees  map[uint64]*tree
}

type incoming struct {
	request
	streams []int
}

func serve() error {
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return errors.New("refusing to run setuid or setgid")
	}
	l, err := newLink(os.NewFile(linkFD, processName))
	if err != nil {
		return err
	}
	if err := errors.Join(keepDescriptors(), os.Chdir("/")); err != nil {
		return err
	}
	var hello request
	if err := l.decoder.Decode(&hello); err != nil || hello.Options == nil {
		return nil //nolint:nilerr // The host has gone, and nothing was started.
	}
	k := &keeper{link: l, trees: map[uint64]*tree{}}
	if k.system, err = newSystem(*hello.Options); err == nil {
		err = k.system.takeOffice()
	}
	children, quit := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	signal.Notify(quit, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	k.answer(reply{Seq: hello.Seq}, err)
	if err == nil {
		k.run(k.read(), children, quit)
		k.killAll()
	}
	return nil
}

// keepDescriptors stops what the host itself inherited from reaching children, even in a sandbox.
func keepDescriptors() error {
	folder, err := os.Open("/dev/fd")
	if err != nil {
		folder, err = os.Open("/proc/self/fd")
	}
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd >= linkFD {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

func (k *keeper) read() <-chan incoming {
	requests := make(chan incoming, 256)
	go func() {
		defer close(requests)
		for {
			var in incoming
			if k.link.decoder.Decode(&in.request) != nil {
				return
			}
			if in.Launch != nil {
				in.streams = k.link.take(3)
			}
			requests <- in
		}
	}()
	return requests
}

func (k *keeper) run(requests <-chan incoming, children, quit <-chan os.Signal) {
	timer := time.NewTimer(time.Hour)
	for {
		childChanged := false
		select {
		case in, ok := <-requests:
			if !ok {
				return
			}
			// The stops of a group share one census.
			for k.handle(in); in.Stop != nil && len(requests) > 0; k.handle(in) {
				in = <-requests
			}
		case <-children:
			childChanged = true
		case <-timer.C:
		case <-quit:
			return
		}
		timer.Reset(k.tend(childChanged))
	}
}

func (k *keeper) answer(r reply, err error) {
	if err != nil && !errors.As(err, &r.Errno) {
		r.Error = err.Error()
	}
	_ = k.link.send(r) // If the host has gone, the next read says so.
}

func (k *keeper) handle(in incoming) {
	answer, t := reply{Seq: in.Seq}, k.trees[in.Tag]
	var err error
	switch {
	case in.Launch != nil:
		answer.PID, err = k.launch(in)
	case t == nil:
		err = errors.New("it has ended")
	case in.Stop != nil:
		t.stop(in.Stop.Cause, in.Stop.Grace)
	case in.Measure != nil:
		k.system.census(k.trees)
		t.measure(k.system.members(t, everything), everything)
		answer.Report.Stats = t.stats
		if in.Measure.History {
			answer.Report.History = t.history
		}
	}
	k.answer(answer, err)
}

func (k *keeper) launch(in incoming) (pid int, err error) {
	var files []uintptr
	for _, fd := range in.streams {
		defer syscall.Close(fd)
		files = append(files, uintptr(fd))
	}
	if len(files) != 3 {
		return 0, syscall.EMFILE
	}
	attr := &syscall.ProcAttr{Dir: in.Launch.Dir, Env: in.Launch.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}}
	if pid, err = k.system.spawn(in.Launch, attr, in.Tag); err == nil {
		k.trees[in.Tag] = newTree(pid, in.Launch.Limits)
	}
	return pid, err
}

// tend looks after the trees that are due, and returns the time until the next is.
func (k *keeper) tend(childChanged bool) time.Duration {
	now := time.Now()
	var due []uint64
	for tag, t := range k.trees {
		isDue := !t.due.After(now)
		// The root's end must be known before the census, or an orphan could be missed.
		if isDue || childChanged {
			t.noticeRoot()
		}
		if isDue || childChanged && t.rootEnded {
			due = append(due, tag)
		}
	}
	if len(due) > 0 || childChanged {
		k.system.census(k.trees)
	}
	for _, tag := range due {
		t := k.trees[tag]
		if t.tend(k.system) {
			delete(k.trees, tag)
			k.answer(reply{Tag: tag, Report: t.reap()}, nil)
		}
	}
	next := now.Add(time.Hour)
	for _, t := range k.trees {
		if t.due.Before(next) {
			next = t.due
		}
	}
	return time.Until(next)
}

func (k *keeper) killAll() {
	deadline := time.Now().Add(lastSweep)
	_ = k.link.socket.SetWriteDeadline(time.Now().Add(time.Second)) // A host that does not read must not delay this.
	for _, t := range k.trees {
		t.stop(CauseShutdown, 0)
	}
	for k.tend(true); (len(k.trees) > 0 || hasChildren()) && time.Now().Before(deadline); k.tend(true) {
		time.Sleep(time.Millisecond)
	}
}
