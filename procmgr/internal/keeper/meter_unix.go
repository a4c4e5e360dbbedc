//go:build linux || darwin

package keeper

import (
	"slices"
	"time"
)

const (
	historyPeriod = time.Second
	historyLength = 100
	// busySeconds is how many samples in a row must be over the CPU share.
	busySeconds = 2

	limitPeriod   = 50 * time.Millisecond
	processPeriod = 20 * time.Millisecond
	// fastestGrowth is the rate, in bytes a second, that sampling of memory keeps up with.
	fastestGrowth = 8 << 30
	// cpuBurst is how far a throttled tree may run ahead of its share.
	cpuBurst = 50 * time.Millisecond
)

// A detail is a figure that costs extra to read.
type detail uint8

const (
	descriptors detail = 1 << iota
	traffic
	everything = descriptors | traffic
)

// A meter keeps a tree's statistics and holds them against its limits.
type meter struct {
	limits  Limits
	started time.Time
	stats   Stats
	history []Stats
	// reapedCPU is the time of members that no other member's figures include any more.
	reapedCPU time.Duration

	busy   int
	debt   time.Duration
	paused bool
}

func newMeter(limits Limits) meter {
	now := time.Now()
	return meter{limits: limits, started: now, stats: Stats{Time: now}}
}

func (m *meter) historyDue() time.Time {
	if len(m.history) == 0 {
		return m.started.Add(historyPeriod)
	}
	return m.history[len(m.history)-1].Time.Add(historyPeriod)
}

func (m *meter) wanted(last bool) (wanted detail) {
	if !time.Now().Before(m.historyDue()) {
		return everything
	}
	if m.limits.Descriptors > 0 {
		wanted |= descriptors
	}
	if last {
		wanted |= traffic
	}
	return wanted
}

func (m *meter) measure(members []member, wanted detail) {
	s := Stats{Time: time.Now(), CPUTime: m.reapedCPU}
	for _, p := range members {
		s.CPUTime += p.cpu
		s.BytesRead += p.read
		s.BytesWritten += p.written
		if !p.ended {
			s.Processes++
			s.Memory += p.memory
			s.Threads += p.threads
			s.Descriptors += p.descriptors
		}
	}
	// A member that is being reaped is in nobody's figures for a moment.
	old := m.stats
	s.CPUTime, s.PeakMemory = max(s.CPUTime, old.CPUTime), max(s.Memory, old.PeakMemory)
	s.BytesRead, s.BytesWritten = max(s.BytesRead, old.BytesRead), max(s.BytesWritten, old.BytesWritten)
	s.CPUPercent = m.share(s)
	allowed := time.Duration(float64(s.Time.Sub(old.Time)) * m.limits.CPUPercent / 100)
	m.debt, m.stats = max(m.debt+s.CPUTime-old.CPUTime-allowed, 0), s

	if wanted == everything && !s.Time.Before(m.historyDue()) && s.Processes > 0 {
		if len(m.history) == historyLength {
			m.history = slices.Delete(m.history, 0, 1)
		}
		m.history = append(m.history, s)
		if m.busy++; s.CPUPercent <= m.limits.CPUPercent {
			m.busy = 0
		}
	}
}

// share is the CPU use over about the last second.
func (m *meter) share(now Stats) float64 {
	from := Stats{Time: m.started}
	for _, past := range slices.Backward(m.history) {
		if now.Time.Sub(past.Time) >= historyPeriod/2 {
			from = past
			break
		}
	}
	// CPU time is counted in ticks, which a shorter span would magnify.
	return 100 * float64(now.CPUTime-from.CPUTime) / float64(max(now.Time.Sub(from.Time), 100*time.Millisecond))
}

func (m *meter) exceeded() (cause string) {
	switch l, s := m.limits, m.stats; {
	case l.Memory > 0 && s.Memory > l.Memory:
		return CauseMemory
	case l.Processes > 0 && s.Processes > l.Processes:
		return CauseProcesses
	case l.Descriptors > 0 && s.Descriptors > l.Descriptors:
		return CauseDescriptors
	case l.CPUTime > 0 && s.CPUTime > l.CPUTime:
		return CauseCPUTime
	case l.CPUPercent > 0 && !l.Throttle && m.busy >= busySeconds:
		return CauseCPU
	}
	return ""
}

// throttle reports whether the tree must be paused until the next sample.
func (m *meter) throttle() bool {
	m.paused = m.limits.Throttle && m.limits.CPUPercent > 0 && m.debt > cpuBurst
	return m.paused
}

// nextSample comes sooner the closer memory is to its limit.
func (m *meter) nextSample() time.Time {
	l, period := m.limits, idlePeriod
	if l != (Limits{}) {
		period = limitPeriod
	}
	if l.Processes > 0 {
		period = processPeriod
	}
	if l.Memory > 0 {
		room := float64(l.Memory)*1.25 - float64(m.stats.Memory)
		period = time.Duration(min(period.Seconds(), room/fastestGrowth) * float64(time.Second))
	}
	// Trees with the same period share one wake-up.
	period = max(period.Truncate(shortestPeriod), shortestPeriod)
	now := time.Now()
	return now.Add(min(period-time.Duration(now.UnixNano())%period, m.historyDue().Sub(now)))
}
