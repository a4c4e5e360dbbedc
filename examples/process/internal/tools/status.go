package tools

import (
	"context"
	"math"
	"time"

	"github.com/mcpsafe/mcpsafe/examples/process/internal/config"
	"github.com/mcpsafe/mcpsafe/procmgr"
)

type pidInput struct{ PID int }

func (in pidInput) pid() int { return in.PID }

// addFor registers a tool that acts on one of the caller's processes.
func addFor[In interface{ pid() int }](t *Tools, name string, kind annotations, description string, schema fields, handle func(context.Context, *procmgr.Process, In) (fields, error)) {
	add(t, name, kind, description, schema, func(ctx context.Context, owner string, in In) (fields, error) {
		p, err := t.manager.Process(owner, in.pid())
		if err != nil {
			return nil, err
		}
		answer, err := handle(ctx, p, in)
		if err == nil {
			answer["pid"] = in.pid()
		}
		return answer, err
	})
}

type historyInput struct {
	pidInput
	IncludeHistory bool
}

func (t *Tools) addStatus() {
	withHistory := ofProcess(fields{"includeHistory": flag("Add a sample for each of its last 100 seconds.", false)})

	addFor(t, "process_get_status", reads, "Get a process's state and statistics, and the cause of its end if it has ended.", withHistory,
		func(_ context.Context, p *procmgr.Process, in historyInput) (fields, error) {
			return inDetail(p, in.IncludeHistory), nil
		})

	addFor(t, "process_get_stats", reads, "Measure the CPU, memory and I/O of a running process and its descendants.", withHistory,
		func(_ context.Context, p *procmgr.Process, in historyInput) (fields, error) {
			answer := inDetail(p, in.IncludeHistory)
			if answer["state"] != running {
				return nil, codedError{hasEnded(in.PID, "process_get_status has its last figures"), "STATS_FAILED"}
			}
			return answer, nil
		})

	add(t, "process_list", reads, "List your processes, running and recently ended.", object(fields{}),
		func(_ context.Context, owner string, _ struct{}) (fields, error) {
			processes := []fields{}
			for _, p := range t.manager.Processes(owner) {
				processes = append(processes, describe(p.Status()))
			}
			return fields{"processes": processes}, nil
		})
}

const running = "running"

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func rounded(x float64) float64 { return math.Round(x*1000) / 1000 }

func mebibytes(bytes int64) float64 { return rounded(float64(bytes) / (1 << 20)) }

// failures explain the ends that the server brought about unasked.
var failures = map[procmgr.Cause][2]string{
	procmgr.CauseTimeout:     {"TIMEOUT_EXCEEDED", "it exceeded its timeout"},
	procmgr.CauseMemory:      {"MEMORY_LIMIT_EXCEEDED", "it exceeded maxMemoryMB"},
	procmgr.CauseCPU:         {"CPU_LIMIT_EXCEEDED", "it exceeded maxCpuPercent for two seconds"},
	procmgr.CauseCPUTime:     {"CPU_TIME_LIMIT_EXCEEDED", "it exceeded maxCpuTime"},
	procmgr.CauseDescriptors: {"RESOURCE_LIMIT_EXCEEDED", "it exceeded maxFileDescriptors"},
	procmgr.CauseProcesses:   {"RESOURCE_LIMIT_EXCEEDED", "it exceeded maxProcesses"},
	procmgr.CauseUnhealthy:   {"HEALTH_CHECK_FAILED", "it failed its health check"},
	procmgr.CauseLost:        {"PROCESS_MANAGER_NOT_AVAILABLE", "its supervising process was killed"},
}

func describe(s procmgr.Status) fields {
	answer := fields{
		"pid": s.PID, "command": s.Program, "args": append([]string{}, s.Args...), "state": running,
		"startTime": timestamp(s.Started), "uptime": rounded(time.Since(s.Started).Seconds()),
	}
	if s.Service != "" {
		answer["serviceId"] = s.Service
	}
	end := s.End
	if end == nil {
		answer["timeoutAt"] = timestamp(s.Deadline)
		return answer
	}
	answer["state"], answer["terminationReason"] = "crashed", end.Cause
	answer["endTime"], answer["uptime"] = timestamp(end.Time), rounded(end.Time.Sub(s.Started).Seconds())
	if end.Cause == procmgr.CauseStopped || end.Cause == procmgr.CauseExit && end.Code == 0 {
		answer["state"] = "stopped"
	}
	if end.Code >= 0 {
		answer["exitCode"] = end.Code
	} else if end.Signal != "" {
		answer["signal"] = end.Signal
	}
	if failure, ok := failures[end.Cause]; ok {
		answer["failure"] = fields{"code": failure[0], "message": failure[1]}
	}
	return answer
}

func inDetail(p *procmgr.Process, withHistory bool) fields {
	stats, status := p.Stats(), p.Status()
	answer, l := describe(status), status.Limits
	answer["stats"] = describeStats(stats, status.Started)
	answer["resourceLimits"] = config.Limits{
		MaxCPUPercent: l.CPUPercent, MaxMemoryMB: mebibytes(l.Memory), MaxCPUTime: l.CPUTime.Seconds(),
		MaxFileDescriptors: l.Descriptors, MaxProcesses: l.Processes,
	}
	if status.StdinUnsent > 0 {
		answer["stdinUnsentBytes"] = status.StdinUnsent
	}
	if withHistory {
		history := []fields{}
		for _, sample := range p.History() {
			history = append(history, describeStats(sample, status.Started))
		}
		answer["history"] = history
	}
	return answer
}

func describeStats(s procmgr.Stats, started time.Time) fields {
	return fields{
		"timestamp": timestamp(s.Time), "uptime": rounded(max(s.Time.Sub(started), 0).Seconds()),
		"cpuPercent": rounded(s.CPUPercent), "cpuTime": rounded(s.CPUTime.Seconds()),
		"memoryMB": mebibytes(s.Memory), "peakMemoryMB": mebibytes(s.PeakMemory),
		"processCount": s.Processes, "threadCount": s.Threads, "fileDescriptors": s.Descriptors,
		"ioRead": s.BytesRead, "ioWrite": s.BytesWritten,
	}
}
