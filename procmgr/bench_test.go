//go:build linux || darwin

package procmgr_test

import (
	"errors"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// BenchmarkLaunch sets Start against a bare exec.Cmd's, which has no pipes, in turns.
func BenchmarkLaunch(b *testing.B) {
	all := procmgr.Limits{Memory: 1 << 30, CPUPercent: 80, CPUTime: time.Minute, Descriptors: 1024, Processes: 10}
	for name, cfg := range map[string]procmgr.Config{
		"plain": {}, "limits": {DefaultLimits: all}, "sandbox": {DefaultLimits: all, Sandbox: &procmgr.Sandbox{Read: []string{"/"}}},
	} {
		b.Run(name, func(b *testing.B) {
			path, err := exec.LookPath("true")
			must(b, err)
			cfg.Policy.Programs = []string{path}
			m := manage(b, cfg)
			var bare, managed []time.Duration
			for b.Loop() {
				cmd, began := exec.Command(path), time.Now()
				must(b, cmd.Start())
				bare = append(bare, time.Since(began))
				must(b, cmd.Wait())

				began = time.Now()
				p := start(b, m, procmgr.Spec{Program: "true"})
				managed = append(managed, time.Since(began))
				await(b, p)
			}
			b.ReportMetric(median(bare), "bare-ms")
			b.ReportMetric(median(managed), "managed-ms")
			b.ReportMetric(median(managed)/median(bare), "x-bare")
		})
	}
}

// stopBare is the system's own time to end n children that nothing supervises.
func stopBare(b *testing.B, n int, words string) time.Duration {
	cmds := make([]*exec.Cmd, n)
	for i := range cmds {
		cmds[i] = exec.CommandContext(b.Context(), child, modes(words).Args...)
		stdout, err := cmds[i].StdoutPipe()
		must(b, errors.Join(err, cmds[i].Start()))
		_, err = stdout.Read(make([]byte, 1))
		must(b, err)
	}
	began := time.Now()
	for _, cmd := range cmds {
		must(b, cmd.Process.Signal(syscall.SIGTERM))
	}
	for _, cmd := range cmds {
		_ = cmd.Wait() // It reports the signal.
	}
	return time.Since(began)
}

// BenchmarkGroupStop ends children that take 100 ms to obey SIGTERM, and children that go at once.
func BenchmarkGroupStop(b *testing.B) {
	for name, words := range map[string]string{"100ms": "linger=100 pid sleep", "instant": "pid sleep"} {
		b.Run(name, func(b *testing.B) {
			m := manage(b, procmgr.Config{MaxRunning: 50})
			times := map[int][]time.Duration{}
			var bare []time.Duration
			for b.Loop() {
				bare = append(bare, stopBare(b, 50, words))
				for _, size := range []int{1, 50} {
					g, err := m.NewGroup("")
					must(b, err)
					for range size {
						p := start(b, m, modes(words))
						pids(b, p, 1)
						must(b, g.Add(p))
					}
					began := time.Now()
					_, err = g.Stop(b.Context(), patience)
					times[size] = append(times[size], time.Since(began))
					must(b, err)
				}
			}
			b.ReportMetric(median(times[1]), "one-ms")
			b.ReportMetric(median(times[50]), "fifty-ms")
			b.ReportMetric(median(bare), "fifty-bare-ms")
			b.ReportMetric(median(times[50])/median(times[1]), "x-one")
		})
	}
}

// BenchmarkMemoryOvershoot takes the child's own word for how far it got past a limit of 100 MiB.
func BenchmarkMemoryOvershoot(b *testing.B) {
	m, worst := manage(b, procmgr.Config{}), 0
	for b.Loop() {
		p := start(b, m, limited("stubborn allocate=600 sleep", procmgr.Limits{Memory: 100 << 20}))
		wantCause(b, p, procmgr.CauseMemory)
		worst = max(worst, len(printed(p, procmgr.Stdout)), int(p.Stats().PeakMemory>>20))
	}
	b.ReportMetric(float64(worst), "worst-MiB")
}
