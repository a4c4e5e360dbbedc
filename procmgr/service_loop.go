package procmgr

import (
	"errors"
	"time"
)

func (s *Service) startCopy() (*Process, error) {
	p, err := s.manager.start(s.spec.Spec, role{service: s.spec.Name})
	s.update(func(status *ServiceStatus) {
		if err != nil {
			status.Problem = "it could not be restarted: " + err.Error()
			return
		}
		if status.Process != nil {
			status.Restarts++
		}
		status.Name, status.State, status.Process = s.spec.Name, ServiceRunning, p
		status.Checked, status.Healthy = time.Time{}, false
	})
	return p, err
}

// keepAlive is the only place that restarts, and it does one thing at a time.
func (s *Service) keepAlive(p *Process) {
	for retries := 0; ; {
		if p != nil {
			s.watch(p)
			if last := p.Status(); last.End.Time.Sub(last.Started) >= stableRun {
				retries = 0
			}
		}
		restart := s.spec.Restart
		if restart == nil || restart.MaxRetries > 0 && retries >= restart.MaxRetries || s.stopping.Err() != nil {
			return
		}
		s.update(func(status *ServiceStatus) { status.State = ServiceRestarting })
		if !s.sleep(restart.wait(retries), nil) {
			return
		}
		var err error
		// A full house is no fault of the service, so it uses up no retry.
		for p, err = s.startCopy(); errors.Is(err, ErrTooMany) || errors.Is(err, ErrTooFrequent); p, err = s.startCopy() {
			if !s.sleep(time.Second, nil) {
				return
			}
		}
		retries++
	}
}

func (r *Restart) wait(retries int) time.Duration {
	return min(min(max(r.Backoff, minBackoff), maxBackoff)<<min(retries, 16), maxBackoff)
}

// sleep reports false if it was cut short, by a stop or by ended.
func (s *Service) sleep(d time.Duration, ended <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-s.stopping.Done():
	case <-ended:
	}
	return s.stopping.Err() == nil && !isClosed(ended)
}

// watch returns once all of p has ended.
func (s *Service) watch(p *Process) {
	var problem string
	for health := s.spec.Health; health != nil && problem == "" && s.sleep(max(health.Interval, minCheckInterval), p.done); {
		if problem = s.check(p); problem != "" {
			p.end(CauseUnhealthy, endGrace)
		}
	}
	if awaitClosed(s.stopping, p.done) != nil && s.manager.closing.Err() == nil {
		s.mu.Lock()
		grace := s.grace
		s.mu.Unlock()
		p.end(CauseStopped, grace)
	}
	<-p.done
	if end := p.Status().End; end.Cause != CauseUnhealthy {
		problem = "it ended: " + end.String()
	}
	s.update(func(status *ServiceStatus) { status.Problem = problem })
}

// check returns what is wrong, or nothing if p is healthy or the check was cut short.
func (s *Service) check(p *Process) (problem string) {
	probe, err := s.manager.start(s.spec.checkSpec(), role{service: s.spec.Name, check: true})
	switch {
	case errors.Is(err, ErrClosed):
		return ""
	case err != nil:
		problem = "its health check could not run: " + err.Error()
	default:
		select {
		case <-probe.done:
		case <-p.done:
		case <-s.stopping.Done():
		}
		if !isClosed(probe.done) || s.stopping.Err() != nil {
			probe.end(CauseStopped, 0)
			<-probe.done
			return ""
		}
		if end := probe.Status().End; end.Cause != CauseExit || end.Code != 0 {
			problem = "its health check failed: " + end.String()
		}
	}
	s.update(func(status *ServiceStatus) { status.Checked, status.Healthy = time.Now(), problem == "" })
	return problem
}
