package tools

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

const (
	defaultGrace = 5 * time.Second
	// tailBytes is how much output comes with a wait.
	tailBytes = 16 << 10
)

// signalCodes are the exit codes that a shell would show. These signals have the same number on every system.
var signalCodes = map[string]int{"SIGTERM": 128 + 15, "SIGKILL": 128 + 9}

func hasEnded(pid int, remedy string) error {
	return &procmgr.Error{Reason: procmgr.ErrNotRunning, Message: fmt.Sprintf("process %d has already ended", pid), Remedy: remedy}
}

type terminateInput struct {
	pidInput
	Force   bool
	Timeout millis
}

type waitInput struct {
	pidInput
	Timeout millis
}

type extendInput struct {
	pidInput
	AdditionalMs millis
}

func waitSchema() fields {
	return withDefault(number("Milliseconds to wait at most.", maxWait), 30_000)
}

func (t *Tools) addEnding() {
	addFor(t, "process_terminate", ends, "End a process and all its descendants, and wait until they have gone.", ofProcess(fields{
		"force":   flag("Send SIGKILL at once, instead of SIGTERM first.", false),
		"timeout": withDefault(number("Milliseconds between SIGTERM and SIGKILL.", maxWait), defaultGrace.Milliseconds()),
	}), t.terminate)

	addFor(t, "process_wait", reads, "Wait until a process has ended, and get its status and the end of its output. If finished is false, it still runs.",
		ofProcess(fields{"timeout": waitSchema()}), t.wait)

	addFor(t, "process_extend_timeout", arranges, "Give a running process more time.",
		ofProcess(fields{"additionalMs": number("Milliseconds to add to its timeout.", maxTimeout)}, "additionalMs"),
		func(_ context.Context, p *procmgr.Process, in extendInput) (fields, error) {
			err := p.Extend(in.AdditionalMs.duration())
			return fields{"timeoutAt": timestamp(p.Status().Deadline)}, err
		})
}

func (t *Tools) terminate(ctx context.Context, p *procmgr.Process, in terminateInput) (fields, error) {
	grace := cmp.Or(in.Timeout.duration(), defaultGrace)
	switch {
	case in.Force && !t.file.AllowForcedTermination:
		return nil, disabled("forced termination", "allowForcedTermination")
	case p.Status().End != nil:
		return nil, hasEnded(in.PID, "process_get_status says how")
	case in.Force:
		grace = 0
	case !t.file.AllowForcedTermination:
		grace = max(grace, defaultGrace) // A tiny grace would be force by another name.
	}
	if err := p.Stop(ctx, grace); err != nil {
		return nil, err
	}
	end := p.Status().End
	answer := fields{"terminationReason": "graceful"}
	if end.Forced || in.Force {
		answer["terminationReason"] = "forced"
	}
	if end.Code >= 0 {
		answer["exitCode"] = end.Code
	} else if code, ok := signalCodes[end.Signal]; ok {
		answer["exitCode"] = code
	}
	if end.Signal != "" {
		answer["signal"] = end.Signal
	}
	return answer, nil
}

func (t *Tools) wait(ctx context.Context, p *procmgr.Process, in waitInput) (fields, error) {
	select {
	case <-p.Done():
	case <-time.After(in.Timeout.duration()):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	answer := inDetail(p, false)
	answer["finished"] = answer["state"] != running
	if t.file.AllowOutputCapture {
		for name, stream := range streams {
			addPage(answer, name, p, stream, -tailBytes, tailBytes, utf8Encoding)
		}
	}
	return answer, nil
}
