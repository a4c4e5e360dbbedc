package procmgr

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	maxServices  = 64 // of one owner
	maxNameBytes = 200

	minBackoff, maxBackoff = 10 * time.Millisecond, time.Minute
	minCheckInterval       = 100 * time.Millisecond
	// stableRun is how long a copy must last for its end not to count as a failure in a row.
	stableRun = time.Minute
)

// A ServiceSpec says what to keep running.
type ServiceSpec struct {
	// Name is unique among the owner's services.
	Name string
	// Spec is that of each copy. With no Timeout, a copy has [Config.MaxLifetime].
	Spec Spec
	// Restart, unless nil, starts a new copy whenever the last has ended, for whatever cause.
	Restart *Restart
	// Health, unless nil, ends a copy that fails it.
	Health *HealthCheck
}

// Restart says how often to try.
type Restart struct {
	// MaxRetries is the most restarts in a row; zero is any number. A copy that lasts a minute ends the row.
	MaxRetries int
	// Backoff is the first wait, at least 10 ms. It doubles with each restart in a row, up to a minute.
	Backoff time.Duration
}

// A HealthCheck is a program that must exit with 0. It runs under the same
// policy, and with the same folder, variables and limits, as its service.
type HealthCheck struct {
	Program string
	Args    []string
	// Interval, at least 100 ms, comes before each check. Timeout bounds one, and is required.
	Interval, Timeout time.Duration
}

// A ServiceState says what a service is doing.
type ServiceState string

// The states of a service.
const (
	ServiceRunning    ServiceState = "running"
	ServiceRestarting ServiceState = "restarting" // waiting out its backoff
	ServiceEnded      ServiceState = "ended"      // stopped, or out of restarts
)

// ServiceStatus describes a service.
type ServiceStatus struct {
	Name  string
	State ServiceState
	// Process is the live copy, or else the last.
	Process  *Process
	Restarts int
	// Checked is when that copy's health was last checked, if ever, and Healthy the result.
	Checked time.Time
	Healthy bool
	// Problem is why the last copy ended, or the next could not start.
	Problem string
}

// A Service keeps one copy of a process running. A new copy never starts before all of the last has ended.
type Service struct {
	manager *Manager
	key     key
	spec    ServiceSpec

	stopping context.Context
	stop     context.CancelFunc
	done     chan struct{}

	mu     sync.Mutex
	status ServiceStatus
	grace  time.Duration
}

func (s ServiceSpec) checkSpec() Spec {
	check := s.Spec
	check.Program, check.Args, check.Timeout = s.Health.Program, s.Health.Args, s.Health.Timeout
	check.NoStdin, check.NoOutput = true, true
	return check
}

// CheckService is [Manager.Check] for a service and its health check.
func (m *Manager) CheckService(spec ServiceSpec) error {
	switch err := m.Check(spec.Spec); {
	case err != nil:
		return err
	case spec.Name == "" || len(spec.Name) > maxNameBytes:
		return fail(ErrInvalid, "choose another", "a service's name must have from 1 to %d bytes", maxNameBytes)
	case spec.Restart != nil && (spec.Restart.MaxRetries < 0 || spec.Restart.Backoff < 0):
		return fail(ErrInvalid, "use zero or more", "the restart policy has a negative figure")
	case spec.Health == nil:
		return nil
	case spec.Health.Timeout <= 0:
		return fail(ErrInvalid, "give one", "the health check has no timeout")
	}
	if refusal, ok := errors.AsType[*Error](m.Check(spec.checkSpec())); ok {
		return fail(refusal.Reason, refusal.Remedy, "in the health check, %s", refusal.Message)
	}
	return nil
}

// StartService starts the first copy, or fails. The name stays taken until
// [Service.Stop], and an owner can have 64.
func (m *Manager) StartService(spec ServiceSpec) (*Service, error) {
	spec.Spec.Args, spec.Spec.Env = slices.Clone(spec.Spec.Args), maps.Clone(spec.Spec.Env)
	spec.Spec.Timeout = cmp.Or(spec.Spec.Timeout, m.cfg.MaxLifetime)
	if spec.Restart != nil {
		spec.Restart = new(*spec.Restart)
	}
	if spec.Health != nil {
		spec.Health = new(*spec.Health)
		spec.Health.Args = slices.Clone(spec.Health.Args)
	}
	if err := m.CheckService(spec); err != nil {
		return nil, err
	}
	s := &Service{manager: m, key: key{spec.Spec.Owner, spec.Name}, spec: spec, done: make(chan struct{})}
	if err := m.register(s); err != nil {
		return nil, err
	}
	p, err := s.startCopy()
	if err != nil {
		s.forget()
		m.working.Done()
		return nil, err
	}
	go func() {
		defer m.working.Done()
		defer close(s.done)
		s.keepAlive(p)
		s.update(func(status *ServiceStatus) { status.State = ServiceEnded })
		context.AfterFunc(s.stopping, s.forget)
	}()
	return s, nil
}

func (m *Manager) register(s *Service) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closing.Err() != nil:
		return errClosed
	case m.services[s.key] != nil:
		return fail(ErrExists, "stop it first, or choose another name", "the service %q already exists", s.key.name)
	case len(ownedBy(m.services, s.key.owner)) >= maxServices:
		return fail(ErrTooMany, "stop one first", "the limit of %d services has been reached", maxServices)
	}
	s.stopping, s.stop = context.WithCancel(m.closing)
	m.services[s.key] = s
	m.working.Add(1)
	return nil
}

func (s *Service) forget() {
	s.stop()
	s.manager.mu.Lock()
	defer s.manager.mu.Unlock()
	if s.manager.services[s.key] == s {
		delete(s.manager.services, s.key)
	}
}

// Service returns the owner's service of this name.
func (m *Manager) Service(owner, name string) (*Service, error) {
	for _, s := range m.Services(owner) {
		if s.key.name == name {
			return s, nil
		}
	}
	return nil, fail(ErrNotFound, "check the name against the list of services", "service %.200q was not found", name)
}

// Services returns the owner's services, by name.
func (m *Manager) Services(owner string) []*Service {
	m.mu.Lock()
	defer m.mu.Unlock()
	started := slices.DeleteFunc(ownedBy(m.services, owner), func(s *Service) bool { return s.Status().Process == nil })
	slices.SortFunc(started, func(a, b *Service) int { return cmp.Compare(a.key.name, b.key.name) })
	return started
}

// Status describes the service now.
func (s *Service) Status() ServiceStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Stop ends the service for good, and its live copy as [Process.Stop] does.
func (s *Service) Stop(ctx context.Context, grace time.Duration) error {
	s.mu.Lock()
	s.grace = grace
	s.stop()
	s.mu.Unlock()
	// A copy that is being started just now is ended by watch.
	s.Status().Process.end(CauseStopped, grace)
	if err := awaitClosed(ctx, s.done); err != nil {
		return err
	}
	s.forget()
	return nil
}

func (s *Service) update(edit func(*ServiceStatus)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.status)
}
