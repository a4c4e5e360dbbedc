package keeper

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of CPU time in /proc on every architecture that Go supports.
const tick = 10 * time.Millisecond

// A procfs reads /proc. It is called hundreds of times a second, so it reads only what is needed.
type procfs struct {
	buffer []byte
	// byParent stands in for the children files on a kernel that lacks them.
	byParent map[int][]int
}

func newProcfs() *procfs {
	p := new(procfs)
	if _, err := os.Stat(procPath(os.Getpid(), "task/"+strconv.Itoa(os.Getpid())+"/children")); err != nil {
		p.byParent = map[int][]int{}
	}
	return p
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// read returns a file's content until the next read, or nothing.
func (p *procfs) read(path string) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	for p.buffer = p.buffer[:0]; ; {
		p.buffer = slices.Grow(p.buffer, 2048)
		n, _ := unix.Read(fd, p.buffer[len(p.buffer):cap(p.buffer)])
		if n <= 0 {
			return p.buffer
		}
		p.buffer = p.buffer[:len(p.buffer)+n]
	}
}

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

func numbersIn(folder string) (numbers []int) {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // A process may end meanwhile.
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func (p *procfs) stat(pid int) (member, bool) { return parseStat(pid, p.read(procPath(pid, "stat"))) }

func parseStat(pid int, line []byte) (member, bool) {
	// The name before these fields is the process's own choice, brackets and all.
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) < 22 {
		return member{}, false
	}
	field := func(n int) int64 { return number(fields[n-3]) } // as proc_pid_stat(5) counts
	return member{
		pid: pid, parent: int(field(4)), group: int(field(5)), session: int(field(6)),
		cpu:     time.Duration(field(14)+field(15)+field(16)+field(17)) * tick,
		threads: int(field(20)), born: uint64(field(22)), //nolint:gosec // It is never negative.
		memory: field(24) * int64(os.Getpagesize()),
		// A process whose first thread has ended looks like a zombie, but runs on.
		ended: (fields[0][0] == 'Z' || fields[0][0] == 'X') && field(20) <= 1,
	}, true
}

// complete adds the figures that stat does not have.
func (p *procfs) complete(m *member, wanted detail) {
	holder := m.pid
	if m.memory == 0 && m.threads > 1 {
		// The first thread has ended, and only the others show what the process holds.
		if threads := numbersIn(procPath(m.pid, "task")); len(threads) > 0 {
			holder = threads[len(threads)-1]
			thread, _ := p.stat(holder)
			m.memory = thread.memory
		}
	}
	if wanted&descriptors != 0 && !m.ended {
		var folder unix.Stat_t
		if unix.Stat(procPath(holder, "fd"), &folder) == nil && folder.Size > 0 {
			m.descriptors = int(folder.Size) // since Linux 6.2
		} else {
			m.descriptors = len(numbersIn(procPath(holder, "fd")))
		}
	}
	if wanted&traffic != 0 {
		if fields := bytes.Fields(p.read(procPath(m.pid, "io"))); len(fields) >= 4 {
			m.read, m.written = number(fields[1]), number(fields[3])
		}
	}
}

func (p *procfs) refresh() {
	if p.byParent == nil {
		return
	}
	clear(p.byParent)
	for _, pid := range numbersIn("/proc") {
		if m, ok := p.stat(pid); ok {
			p.byParent[m.parent] = append(p.byParent[m.parent], pid)
		}
	}
}

func (p *procfs) children(pid int, oneThread bool) (children []int) {
	if p.byParent != nil {
		return p.byParent[pid]
	}
	threads := []int{pid}
	if !oneThread {
		threads = numbersIn(procPath(pid, "task"))
	}
	for _, thread := range threads {
		for child := range bytes.FieldsSeq(p.read(procPath(pid, "task/"+strconv.Itoa(thread)+"/children"))) {
			children = append(children, int(number(child)))
		}
	}
	return children
}
