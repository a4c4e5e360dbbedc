package tools

import (
	"context"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/examples/process/internal/config"
	"github.com/mcpsafe/mcpsafe/procmgr"
)

type serviceInput struct {
	launchInput
	Name        string
	HealthCheck *struct {
		Command           string
		Args              []string
		Interval, Timeout millis
	}
	RestartPolicy *struct {
		Enabled    bool
		MaxRetries int
		BackoffMs  millis
	}
}

func (t *Tools) serviceSpec(owner string, in serviceInput) procmgr.ServiceSpec {
	spec := procmgr.ServiceSpec{Name: in.Name, Spec: t.spec(owner, in.launchInput)}
	if restart := in.RestartPolicy; restart == nil {
		spec.Restart = &procmgr.Restart{MaxRetries: 3, Backoff: time.Second}
	} else if restart.Enabled {
		spec.Restart = &procmgr.Restart{MaxRetries: restart.MaxRetries, Backoff: restart.BackoffMs.duration()}
	}
	if check := in.HealthCheck; check != nil {
		spec.Health = &procmgr.HealthCheck{Program: check.Command, Args: check.Args, Interval: check.Interval.duration(), Timeout: check.Timeout.duration()}
		if words := strings.Fields(check.Command); check.Args == nil && len(words) > 0 {
			spec.Health.Program, spec.Health.Args = words[0], words[1:]
		}
	}
	return spec
}

func (t *Tools) addServices() {
	add(t, "process_start_service", runs, "Start a program and keep one copy of it running. The other tools work on that copy's pid.", ofLaunch(fields{
		"name": text("A name that none of your services has. It becomes the serviceId."),
		"healthCheck": closed("A program on the allowlist that must exit with 0, or the copy is ended.", fields{
			"command":  text("The program and its arguments, split at spaces without a shell."),
			"args":     fields{"type": "array", "items": fields{"type": "string"}, "description": "If given, the arguments; command is then not split."},
			"interval": number("Milliseconds before each check, at least 100.", maxTimeout),
			"timeout":  number("Milliseconds that a check may take.", maxTimeout),
		}, "command", "interval", "timeout"),
		"restartPolicy": closed("How to restart after any end. The default is 3 times, first after a second.", fields{
			"enabled":    flag("Whether to restart.", true),
			"maxRetries": withDefault(integer("The most restarts in a row; 0 is any number.", 0, config.MaxFigure), 3),
			"backoffMs":  withDefault(number("The first wait. It doubles each time, up to a minute.", maxTimeout), 1000),
		}),
	}, "name"), func(_ context.Context, owner string, in serviceInput) (fields, error) {
		service, err := t.manager.StartService(t.serviceSpec(owner, in))
		if err != nil {
			return nil, err
		}
		return describeService(service.Status()), nil
	})

	t.addForService("process_stop_service", ends, "Stop a service for good, wait until it has gone, and free its name.",
		func(ctx context.Context, service *procmgr.Service) (fields, error) {
			return fields{"serviceId": service.Status().Name}, service.Stop(ctx, defaultGrace)
		})

	t.addForService("process_get_service", reads, "Get a service's state, pid, health and restarts.",
		func(_ context.Context, service *procmgr.Service) (fields, error) {
			return describeService(service.Status()), nil
		})

	add(t, "process_list_services", reads, "List your services.", object(fields{}),
		func(_ context.Context, owner string, _ struct{}) (fields, error) {
			services := []fields{}
			for _, service := range t.manager.Services(owner) {
				services = append(services, describeService(service.Status()))
			}
			return fields{"services": services}, nil
		})
}

func (t *Tools) addForService(name string, kind annotations, description string, handle func(context.Context, *procmgr.Service) (fields, error)) {
	schema := object(fields{"serviceId": text("The service's name.")}, "serviceId")
	add(t, name, kind, description, schema, func(ctx context.Context, owner string, in struct{ ServiceID string }) (fields, error) {
		service, err := t.manager.Service(owner, in.ServiceID)
		if err != nil {
			return nil, codedError{err, "SERVICE_NOT_FOUND"}
		}
		return handle(ctx, service)
	})
}

func describeService(s procmgr.ServiceStatus) fields {
	latest := s.Process.Status()
	answer := fields{"serviceId": s.Name, "state": s.State, "pid": latest.PID, "command": latest.Program, "restarts": s.Restarts, "health": "unknown"}
	if !s.Checked.IsZero() {
		answer["health"], answer["lastHealthCheck"] = "unhealthy", timestamp(s.Checked)
		if s.Healthy {
			answer["health"] = "healthy"
		}
	}
	if s.Problem != "" {
		answer["lastProblem"] = s.Problem
	}
	return answer
}
