// Package procmgr runs and supervises child processes for callers who are not
// trusted with the host.
//
// A [Manager] starts only what its [Policy] allows, never through a shell. A
// [Process] is a whole tree: limits, statistics and signals cover every
// descendant, even one that detaches. Its output is kept within bounds, and writing
// to it never blocks. A [Group] ends processes together or joins them in a
// pipeline, and a [Service] keeps one copy alive.
//
// The first launch starts the running executable again as a helper, which this
// package takes over before main. The helper is the parent of all children, and
// kills them when the program ends, even by SIGKILL. Initialisers of other packages
// may run in it, with the program's variables and folder but not its arguments, so
// they should have no outside effects. The package cannot be used in a plug-in or a C library.
//
// Children run as the program's own user. Without a [Sandbox], one that runs
// hostile code can do all that this user can, and that includes attacking the helper.
//
// Linux has everything. macOS has no sandbox and no rlimits, and loses a process
// that leaves its session and its parent between two samples. Elsewhere [New] fails
// with [errors.ErrUnsupported].
package procmgr
