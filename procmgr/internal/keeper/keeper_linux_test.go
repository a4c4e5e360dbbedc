package keeper

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

// waiting starts a process that ends when its input does.
func waiting(t *testing.T) (cmd *exec.Cmd, release func()) {
	cmd = exec.Command("cat")
	stdin, err := cmd.StdinPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	release = func() {
		stdin.Close()
		_ = cmd.Wait()
	}
	t.Cleanup(release)
	return cmd, release
}

func TestAReusedPidIsNeverSignalled(t *testing.T) {
	for _, reused := range []bool{true, false} {
		cmd, release := waiting(t)
		m, ok := new(procfs).stat(cmd.Process.Pid)
		if reused {
			m.born-- // as the pid's earlier holder would be remembered
		}
		m.signal(syscall.SIGKILL)
		if release(); !ok || cmd.ProcessState.Success() != reused {
			t.Errorf("reused %v: %v", reused, cmd.ProcessState)
		}
	}
}

func TestANameCannotForgeFigures(t *testing.T) {
	m, ok := parseStat(9, []byte("9 (x) Z 1 1 1\n) S 2 3 4 0 -1 0 0 0 0 0 10 20 30 40 20 0 5 0 777 0 100 0\n"))
	want := member{pid: 9, parent: 2, group: 3, session: 4, cpu: 100 * tick, threads: 5, born: 777, memory: 100 * int64(os.Getpagesize())}
	if _, empty := parseStat(9, nil); !ok || empty || m != want {
		t.Errorf("%+v", m)
	}
}

func TestChildrenAreFoundOnAKernelThatDoesNotListThem(t *testing.T) {
	cmd, _ := waiting(t)
	p := &procfs{byParent: map[int][]int{}}
	if p.refresh(); !slices.Contains(p.children(os.Getpid(), false), cmd.Process.Pid) {
		t.Error(p.children(os.Getpid(), false))
	}
}

func TestAnUnavailableSandboxIsAnError(t *testing.T) {
	actual := landlockABI
	defer func() { landlockABI = actual }()
	for _, abi := range []int{0, abiTruncate - 1} {
		landlockABI = func() int { return abi }
		if err := Supports(Options{Sandbox: &Sandbox{AllowNetwork: true}}); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("version %d: %v", abi, err)
		}
	}
}
