package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// hideFromChildren closes /proc/PID/environ, fd and mem to all but root.
// Otherwise an allowed cat could read the variables that it was not given.
func hideFromChildren() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}
