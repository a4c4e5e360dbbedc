//go:build linux || darwin

// Command testchild is what tests launch. Each mode is harmless, takes a bounded
// amount of whatever it uses, and ends by itself within two minutes.
package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	lifetime = 2 * time.Minute
	// rlimitLocks is the limit that carries a tree's tag on Linux.
	rlimitLocks = 10
)

func main() {
	time.AfterFunc(lifetime, func() { os.Exit(99) })
	// Modes run in the order given, as in "stubborn pid sleep".
	for _, word := range os.Args[1:] {
		mode, arg, _ := strings.Cut(word, "=")
		if mode == "echo" {
			fmt.Print(strings.Join(os.Args[2:], "\n"))
			return
		}
		modes[mode](arg)
	}
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func number(arg string, most int) int {
	n, err := strconv.Atoi(arg)
	check(err)
	return min(n, most)
}

// self is this program again, in modes that are separated by commas.
func self(arg string) *exec.Cmd {
	path, err := os.Executable()
	check(err)
	cmd := exec.Command(path, strings.Split(arg, ",")...) //nolint:gosec // It is this program.
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func onTerm(do func()) {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	go func() {
		<-term
		do()
	}()
}

var modes = map[string]func(arg string){
	"say":   func(arg string) { fmt.Println(arg) },
	"warn":  func(arg string) { fmt.Fprintln(os.Stderr, arg) },
	"pid":   func(string) { fmt.Println(os.Getpid()) },
	"ppid":  func(string) { fmt.Println(os.Getppid()) },
	"name":  func(string) { fmt.Println(os.Args[0]) },
	"env":   func(string) { fmt.Println(strings.Join(os.Environ(), "\n")) },
	"exit":  func(arg string) { os.Exit(number(arg, 255)) },
	"sleep": func(string) { time.Sleep(lifetime) },
	"nap":   func(arg string) { time.Sleep(time.Duration(number(arg, 60_000)) * time.Millisecond) },
	"die":   func(string) { check(syscall.Kill(os.Getpid(), syscall.SIGKILL)) },
	"pwd": func(string) {
		dir, err := os.Getwd()
		check(err)
		fmt.Println(dir)
	},
	"cat": func(string) {
		_, err := io.Copy(os.Stdout, os.Stdin)
		check(err)
	},
	"count": func(string) {
		n, err := io.Copy(io.Discard, os.Stdin)
		check(err)
		fmt.Println(n)
	},
	"key": func(string) { _, _ = os.Stdin.Read(make([]byte, 1)) },
	// flood writes so many bytes, the nth of which is n modulo 256.
	"flood": func(arg string) {
		block := make([]byte, 64<<10)
		for i := range block {
			block[i] = byte(i)
		}
		for left := number(arg, 1<<30); left > 0; left -= len(block) {
			_, err := os.Stdout.Write(block[:min(left, len(block))])
			check(err)
		}
	},

	"stubborn": func(string) { onTerm(func() {}) },
	// linger takes so many milliseconds to obey SIGTERM.
	"linger": func(arg string) {
		onTerm(func() {
			time.Sleep(time.Duration(number(arg, 5000)) * time.Millisecond)
			os.Exit(7)
		})
	},

	"run":   func(arg string) { check(self(arg).Run()) },
	"spawn": func(arg string) { check(self(arg).Start()) },
	// detach starts a child in a session of its own, with no environment.
	"detach": func(arg string) {
		cmd := self(arg)
		cmd.Env, cmd.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
		check(cmd.Start())
	},
	// daemon is a double fork, so the child is an orphan from the start.
	"daemon": func(arg string) {
		cmd := self("")
		cmd.Args[1] = "detach=" + arg
		check(cmd.Run())
	},
	"untag": func(string) { check(syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: 1, Max: 1})) },
	"children": func(arg string) {
		for range number(arg, 20) {
			check(self("sleep").Start())
		}
	},

	// allocate touches so many MiB flat out, and prints a dot after each.
	"allocate": func(arg string) {
		for range number(arg, 600) {
			block, err := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
			check(err)
			for i := 0; i < len(block); i += 4096 {
				block[i] = 1
			}
			fmt.Print(".")
		}
	},
	// burn uses so many milliseconds of CPU time.
	"burn": func(arg string) {
		var usage syscall.Rusage
		for limit := int64(number(arg, 30_000)) * 1e6; usage.Utime.Nano()+usage.Stime.Nano() < limit; {
			bytes.Count(make([]byte, 32<<10), []byte{1})
			check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		}
	},
	// open takes so many descriptors, or as many as it is given.
	"open": func(arg string) {
		for range number(arg, 500) {
			_, _ = syscall.Dup(1)
		}
	},
	"rlimits": func(string) {
		var files, cpu syscall.Rlimit
		check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
		check(syscall.Getrlimit(syscall.RLIMIT_CPU, &cpu))
		fmt.Println(files.Max, cpu.Max)
	},

	"read": func(arg string) {
		data, err := os.ReadFile(arg)
		check(err)
		os.Stdout.Write(data)
	},
	"write": func(arg string) { check(os.WriteFile(arg, []byte("written"), 0o600)) },
	"dial": func(arg string) {
		network, address, _ := strings.Cut(arg, ":")
		_, err := net.Dial(network, address)
		check(err)
	},
	// pair makes a pair of Unix sockets of this type.
	"pair": func(arg string) {
		_, err := syscall.Socketpair(syscall.AF_UNIX, number(arg, 1<<30), 0)
		check(err)
	},
	// probe asks whether the parent could be signalled, and sends nothing.
	"probe": func(string) { check(syscall.Kill(os.Getppid(), 0)) },
}
