package tools

import (
	"context"

	"github.com/mcpsafe/mcpsafe/examples/process/internal/config"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/procmgr"
)

type launchInput struct {
	Executable     string
	Args           []string
	Cwd            string
	Env            map[string]string
	ResourceLimits config.Limits
}

func (t *Tools) spec(owner string, in launchInput) procmgr.Spec {
	return procmgr.Spec{
		Owner: owner, Program: in.Executable, Args: in.Args, Dir: in.Cwd, Env: in.Env, Limits: in.ResourceLimits.Convert(),
		NoStdin: !t.file.AllowStdinInput, NoOutput: !t.file.AllowOutputCapture,
	}
}

type startInput struct {
	launchInput
	Timeout                   millis
	CaptureOutput, HoldStdout bool
}

func (t *Tools) startSpec(owner string, in startInput) procmgr.Spec {
	spec := t.spec(owner, in.launchInput)
	spec.Timeout, spec.HoldStdout = in.Timeout.duration(), in.HoldStdout
	if !in.CaptureOutput {
		spec.NoStdin, spec.NoOutput = true, true
	}
	return spec
}

func (t *Tools) addLaunch() {
	add(t, "process_start", runs, "Start a program, without a shell, and return its pid at once.", ofLaunch(fields{
		"timeout":       number("Milliseconds until it is ended. Without one, the server's default applies.", maxTimeout),
		"captureOutput": flag("Connect its stdin, stdout and stderr. If false, they lead nowhere.", true),
		"holdStdout":    flag("For a pipeline's writer: make it wait, rather than lose output, until the next member is added.", false),
	}), func(_ context.Context, owner string, in startInput) (fields, error) {
		p, err := t.manager.Start(t.startSpec(owner, in))
		if err != nil {
			return nil, err
		}
		status := p.Status()
		return fields{"pid": status.PID, "startTime": timestamp(status.Started)}, nil
	})
}

// LaunchPolicy refuses a launch among the guard's checks, so nobody is asked to
// confirm one that could not run. The manager checks again when it launches.
func (t *Tools) LaunchPolicy() middleware.Stage {
	return middleware.Stage{Name: "launch policy", Check: func(_ context.Context, call middleware.Call) error {
		var start startInput
		var service serviceInput
		var err error
		switch owner := ownerOf(call.Caller); {
		case call.Name == "process_start" && decode(call.Arguments, &start) == nil:
			err = t.manager.Check(t.startSpec(owner, start))
		case call.Name == "process_start_service" && decode(call.Arguments, &service) == nil:
			err = t.manager.CheckService(t.serviceSpec(owner, service))
		}
		if denial := asDenial(err); denial != nil {
			return denial
		}
		return nil // Any other failure is the tool's to report.
	}}
}
