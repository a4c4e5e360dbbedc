//go:build linux || darwin

package procmgr_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

const patience = time.Minute

// child is the path of internal/testchild, built.
var child string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "procmgr-test-")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	child = filepath.Join(dir, "testchild")
	if err := build(child, "./internal/testchild"); err != nil {
		panic(err)
	}
	m.Run()
}

func build(to, from string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", to, from)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", from, err, out)
	}
	return nil
}

func onlyLinux(t testing.TB) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can do this")
	}
}

// manage returns a manager that allows the test child, unless cfg has an allowlist.
func manage(t testing.TB, cfg procmgr.Config) *procmgr.Manager {
	t.Helper()
	if cfg.Policy.Programs == nil {
		cfg.Policy.Programs = []string{child}
	}
	m, err := procmgr.New(cfg)
	if cfg.Sandbox != nil && errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func modes(words string) procmgr.Spec {
	return procmgr.Spec{Program: child, Args: strings.Fields(words)}
}

func limited(words string, limits procmgr.Limits) procmgr.Spec {
	spec := modes(words)
	spec.Limits = limits
	return spec
}

func start(t testing.TB, m *procmgr.Manager, spec procmgr.Spec) *procmgr.Process {
	t.Helper()
	p, err := m.Start(spec)
	must(t, err)
	return p
}

func await(t testing.TB, p *procmgr.Process) procmgr.End {
	t.Helper()
	select {
	case <-p.Done():
	case <-time.After(patience):
		t.Fatalf("%v still runs, with %+v", p.Status().Args, p.Stats())
	}
	return *p.Status().End
}

func wantCause(t testing.TB, p *procmgr.Process, want procmgr.Cause) procmgr.End {
	t.Helper()
	end := await(t, p)
	if end.Cause != want {
		t.Errorf("%v ended with %v, want %s; stderr: %.300s", p.Status().Args, &end, want, printed(p, procmgr.Stderr))
	}
	return end
}

func printed(p *procmgr.Process, from procmgr.Stream) string {
	return string(p.Output(from, 0, 64<<20).Data)
}

func output(t testing.TB, m *procmgr.Manager, spec procmgr.Spec) string {
	t.Helper()
	p := start(t, m, spec)
	await(t, p)
	return printed(p, procmgr.Stdout)
}

// pids waits until the tree has printed n of them.
func pids(t testing.TB, p *procmgr.Process, n int) (pids []int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		out := p.Output(procmgr.Stdout, 0, 1<<20)
		if strings.Count(string(out.Data), "\n") >= n {
			for _, word := range strings.Fields(string(out.Data))[:n] {
				pid, err := strconv.Atoi(word)
				must(t, err)
				pids = append(pids, pid)
			}
			return pids
		} else if out.Closed {
			t.Fatalf("it ended with %q and %q", out.Data, printed(p, procmgr.Stderr))
		}
		must(t, p.WaitOutput(ctx, procmgr.Stdout, out.Total))
	}
}

// alive does not count a zombie, which a container's first process may never reap.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func wantGone(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if alive(pid) {
			t.Errorf("process %d is still alive", pid)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}
