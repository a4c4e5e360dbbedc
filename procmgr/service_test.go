//go:build linux || darwin

package procmgr_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

func serve(t *testing.T, m *procmgr.Manager, words string, restart *procmgr.Restart, health *procmgr.HealthCheck) *procmgr.Service {
	t.Helper()
	s, err := m.StartService(procmgr.ServiceSpec{Name: "web", Spec: modes(words), Restart: restart, Health: health})
	must(t, err)
	return s
}

func awaitState(t *testing.T, s *procmgr.Service, want procmgr.ServiceState) procmgr.ServiceStatus {
	t.Helper()
	eventually(t, "the service is "+string(want), func() bool { return s.Status().State == want })
	return s.Status()
}

func TestAServiceBacksOffHasOneCopyAndGivesUp(t *testing.T) {
	m := manage(t, procmgr.Config{})
	const backoff = 40 * time.Millisecond
	s := serve(t, m, "spawn=sleep exit=1", &procmgr.Restart{MaxRetries: 3, Backoff: backoff}, nil)
	status, copies := awaitState(t, s, procmgr.ServiceEnded), m.Processes("")
	if status.Restarts != 3 || len(copies) != 4 || status.Process != copies[3] || !strings.Contains(status.Problem, "exit code 1") {
		t.Fatalf("%+v, with %d copies", status, len(copies))
	}
	for i, p := range copies[1:] {
		if gap := p.Status().Started.Sub(copies[i].Status().End.Time); gap < backoff<<i || p.Status().Service != "web" {
			t.Errorf("restart %d came %v after the end", i+1, gap)
		}
	}
	_, err := m.StartService(procmgr.ServiceSpec{Name: "web", Spec: modes("")})
	wantErr(t, err, procmgr.ErrExists)
	must(t, s.Stop(t.Context(), 0))
	serve(t, m, "sleep", nil, nil)
}

func TestAStoppedServiceNeverComesBack(t *testing.T) {
	m := manage(t, procmgr.Config{})
	waiting := serve(t, m, "exit=1", &procmgr.Restart{Backoff: time.Minute}, nil)
	awaitState(t, waiting, procmgr.ServiceRestarting)
	must(t, waiting.Stop(t.Context(), 0))
	if len(m.Processes("")) != 1 || waiting.Status().State != procmgr.ServiceEnded {
		t.Errorf("%+v", waiting.Status())
	}

	stubborn := serve(t, m, "stubborn pid sleep", &procmgr.Restart{}, nil)
	pid := pids(t, stubborn.Status().Process, 1)
	must(t, stubborn.Stop(t.Context(), 20*time.Millisecond))
	wantGone(t, pid...)

	// This catches it at every point of its cycle.
	for i := range 30 {
		s := serve(t, m, "", &procmgr.Restart{}, nil)
		<-time.After(time.Duration(i) * time.Millisecond)
		must(t, s.Stop(t.Context(), 0))
		if s.Status().Process.Status().End == nil || len(m.Services("")) > 0 {
			t.Fatalf("%+v", s.Status())
		}
	}
}

func TestAFailedHealthCheckReplacesTheCopy(t *testing.T) {
	m, sign := manage(t, procmgr.Config{MaxRunning: 1}), filepath.Join(t.TempDir(), "healthy")
	must(t, os.WriteFile(sign, nil, 0o600))
	s := serve(t, m, "sleep", &procmgr.Restart{}, &procmgr.HealthCheck{Program: child, Args: []string{"read=" + sign}, Timeout: patience})
	first := s.Status().Process
	eventually(t, "it is healthy", func() bool { return s.Status().Healthy })
	if len(m.Processes("")) != 1 {
		t.Error("a check is listed")
	}
	must(t, os.Remove(sign))
	wantCause(t, first, procmgr.CauseUnhealthy)
	eventually(t, "it has restarted", func() bool { return s.Status().Restarts > 0 })
}

func TestAHealthCheckThatHangsFails(t *testing.T) {
	s := serve(t, manage(t, procmgr.Config{}), "sleep", nil, &procmgr.HealthCheck{Program: child, Args: []string{"sleep"}, Timeout: time.Millisecond})
	if status := awaitState(t, s, procmgr.ServiceEnded); status.Healthy || !strings.Contains(status.Problem, "health check failed: timeout") {
		t.Errorf("%+v", status)
	}
}

func TestHealthChecksObeyThePolicy(t *testing.T) {
	m := allow(t, procmgr.Policy{BlockedArguments: []string{"env"}})
	for want, check := range map[error]procmgr.HealthCheck{
		procmgr.ErrProgramNotAllowed: {Program: "true", Timeout: patience},
		procmgr.ErrArgumentRefused:   {Program: child, Args: []string{"env"}, Timeout: patience},
		procmgr.ErrInvalid:           {Program: child},
	} {
		_, err := m.StartService(procmgr.ServiceSpec{Name: "web", Spec: modes("sleep"), Health: &check})
		wantErr(t, err, want)
	}
	if len(m.Processes("")) > 0 {
		t.Error("a copy was started")
	}
}

func TestRestartsCountAgainstTheRateAndServicesHaveLimits(t *testing.T) {
	m := manage(t, procmgr.Config{LaunchRates: []procmgr.Rate{{Launches: 2, Window: time.Hour}}, DefaultLimits: procmgr.Limits{Memory: 30 << 20}})
	s := serve(t, m, "allocate=60 sleep", &procmgr.Restart{MaxRetries: 2}, nil)
	eventually(t, "a restart is refused", func() bool { return strings.Contains(s.Status().Problem, "rate limit") })
	if status := s.Status(); status.State != procmgr.ServiceRestarting || status.Restarts != 1 {
		t.Errorf("%+v", status)
	}
	wantCause(t, s.Status().Process, procmgr.CauseMemory)
}
