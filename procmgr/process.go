package procmgr

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr/internal/keeper"
)

// drainPatience bounds the wait for output from a pipe that was handed to a process outside the tree.
const drainPatience = 5 * time.Second

// A Process is a launched program and all its descendants. When the program
// itself ends, what it left behind gets SIGTERM, and SIGKILL two seconds later.
type Process struct {
	manager *Manager
	owner   string
	role    role
	pid     int
	// The keeper knows the tree by tag, never by pid, so a reused pid cannot be signalled.
	keeper *keeper.Client
	tag    uint64

	noOutput bool
	stdin    *input // nil if there is none
	streams  [2]*stream
	reported chan keeper.Report
	done     chan struct{}
	retired  bool // under the manager's lock

	mu      sync.Mutex
	status  Status
	timeout *time.Timer
	final   keeper.Report
}

func newProcess(m *Manager, spec Spec, as role, limits Limits) *Process {
	now := time.Now()
	p := &Process{
		manager: m, owner: spec.Owner, role: as, noOutput: spec.NoOutput,
		streams:  [2]*stream{m.outputs.newStream(spec.HoldStdout), m.outputs.newStream(false)},
		reported: make(chan keeper.Report, 1), done: make(chan struct{}),
		status: Status{
			Program: spec.Program, Args: slices.Clone(spec.Args), Service: as.service, Limits: limits,
			Started: now, Deadline: now.Add(cmp.Or(spec.Timeout, m.cfg.DefaultTimeout)),
		},
	}
	if !spec.NoStdin {
		p.stdin = new(input)
	}
	return p
}

// openStream returns both ends of a pipe, or the null device and nil.
func openStream(piped, childReads bool) (theirs, ours *os.File, err error) {
	switch {
	case !piped:
		theirs, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	case childReads:
		theirs, ours, err = os.Pipe()
	default:
		ours, theirs, err = os.Pipe()
	}
	return theirs, ours, err
}

func (p *Process) launch(launch keeper.Launch) (err error) {
	if p.keeper, err = p.manager.liveKeeper(); err != nil {
		return err
	}
	var theirs, ours [3]*os.File
	defer func() {
		for i := range theirs {
			if theirs[i].Close(); err != nil {
				ours[i].Close()
			}
		}
	}()
	for i, piped := range [3]bool{p.stdin != nil, !p.noOutput, !p.noOutput} {
		if theirs[i], ours[i], err = openStream(piped, i == 0); err != nil {
			return err
		}
	}
	if p.tag, p.pid, err = p.keeper.Launch(launch, theirs, func(r keeper.Report) { p.reported <- r }); err != nil {
		return err
	}
	if p.stdin != nil {
		p.stdin.pipe = ours[0]
	}
	p.streams[Stdout].capture(ours[1])
	p.streams[Stderr].capture(ours[2])
	p.status.PID = p.pid
	p.timeout = time.AfterFunc(time.Until(p.status.Deadline), func() { p.end(CauseTimeout, endGrace) })
	return nil
}

func (p *Process) end(cause Cause, grace time.Duration) { p.keeper.Stop(p.tag, string(cause), grace) }

func (p *Process) supervise() {
	m := p.manager
	if !p.role.check {
		m.cfg.Logger.Info("process started", "owner", p.owner, "pid", p.pid, "program", p.status.Program, "service", p.role.service)
	}
	forget := context.AfterFunc(m.closing, func() { p.end(CauseShutdown, endGrace) })
	report := <-p.reported
	end := &End{Time: time.Now(), Cause: Cause(report.Cause), Code: report.Code, Signal: report.Signal, Forced: report.Forced}
	forget()
	p.mu.Lock()
	p.timeout.Stop()
	p.mu.Unlock()
	if p.stdin != nil {
		p.stdin.abandon()
	}
	deadline := time.Now().Add(drainPatience)
	for _, s := range p.streams {
		s.finish(deadline)
	}
	if !p.role.check {
		m.retire(p)
	}
	p.mu.Lock()
	p.status.End, p.final = end, report
	p.mu.Unlock()
	close(p.done)
	if !p.role.check {
		m.cfg.Logger.Info("process ended", "owner", p.owner, "pid", p.pid, "cause", end.Cause, "code", end.Code, "signal", end.Signal)
	}
}

// Done is closed when [Status.End] is set.
func (p *Process) Done() <-chan struct{} { return p.done }

// Status describes the process now.
func (p *Process) Status() Status {
	p.mu.Lock()
	s := p.status
	p.mu.Unlock()
	if s.Args = slices.Clone(s.Args); s.End != nil {
		s.End = new(*s.End)
	}
	if p.stdin != nil {
		s.StdinUnsent = p.stdin.unsent()
	}
	return s
}

func (p *Process) report(history bool) keeper.Report {
	if !isClosed(p.done) {
		if report, err := p.keeper.Measure(p.tag, history); err == nil {
			return report
		}
		<-p.done
	}
	return p.final
}

// Stats measures the tree now.
func (p *Process) Stats() Stats { return Stats(p.report(false).Stats) }

// History returns a sample for each of the last 100 seconds that the process ran, oldest first.
func (p *Process) History() (history []Stats) {
	for _, sample := range p.report(true).History {
		history = append(history, Stats(sample))
	}
	return history
}

// Stop sends the tree SIGTERM, and SIGKILL after grace; with no grace, only the latter.
// It waits for the end, which comes even if ctx ends first. A process that has ended is left as it is.
func (p *Process) Stop(ctx context.Context, grace time.Duration) error {
	p.end(CauseStopped, grace)
	return awaitClosed(ctx, p.done)
}

// Extend moves the deadline, up to [Config.MaxLifetime] after the start.
func (p *Process) Extend(by time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if by <= 0 {
		return fail(ErrInvalid, "give a positive time", "the timeout cannot be extended by %v", by)
	}
	most := p.manager.cfg.MaxLifetime
	if room := most - p.status.Deadline.Sub(p.status.Started); by > room {
		return fail(ErrOverCeiling, "ask for less", "a process may live for %v, so this one can have at most %v more", most, room)
	}
	if !p.timeout.Stop() {
		return fail(ErrNotRunning, "start it again with a longer timeout", "process %d has ended or timed out", p.pid)
	}
	p.status.Deadline = p.status.Deadline.Add(by)
	p.timeout.Reset(time.Until(p.status.Deadline))
	return nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func awaitClosed(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
