package procmgr

import "fmt"

// A Reason is a kind of [Error]. Test for one with [errors.Is].
type Reason string

func (r Reason) Error() string { return string(r) }

// The reasons for which a launch is refused.
const (
	ErrProgramBlocked    Reason = "program_blocked"     // whatever the allowlist says
	ErrProgramNotAllowed Reason = "program_not_allowed" // not on the allowlist
	ErrArgumentRefused   Reason = "argument_refused"
	ErrDirRefused        Reason = "dir_refused"
	ErrEnvRefused        Reason = "env_refused"
	ErrOverCeiling       Reason = "over_ceiling" // a limit or timeout is above its maximum
	ErrTooFrequent       Reason = "too_frequent"
	ErrTooMany           Reason = "too_many" // processes, groups or services
)

// The other reasons.
const (
	ErrInvalid      Reason = "invalid"
	ErrLaunchFailed Reason = "launch_failed"
	ErrNotFound     Reason = "not_found" // also for what another owner has
	ErrExists       Reason = "exists"
	ErrNotRunning   Reason = "not_running"
	ErrNoStdin      Reason = "no_stdin"
	ErrStdinClosed  Reason = "stdin_closed"
	ErrStdinFull    Reason = "stdin_full"
	ErrCannotPipe   Reason = "cannot_pipe"
	ErrClosed       Reason = "closed"
)

// An Error is a refusal or a failure, in words that are fit to show to the caller.
type Error struct {
	Reason  Reason
	Message string // what is wrong
	Remedy  string // what to do about it
}

func (e *Error) Error() string { return e.Message + ": " + e.Remedy }

// Unwrap returns the reason.
func (e *Error) Unwrap() error { return e.Reason }

func fail(reason Reason, remedy, format string, args ...any) error {
	return &Error{reason, fmt.Sprintf(format, args...), remedy}
}

var errClosed = fail(ErrClosed, "try again once it has restarted", "the process manager is shutting down")
