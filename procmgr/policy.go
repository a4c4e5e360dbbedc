package procmgr

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsafe/mcpsafe/procmgr/internal/keeper"
)

// A Policy says what may be launched. It rules on each launch, health checks
// too, but not on what a program goes on to do: that is a [Sandbox]'s job.
type Policy struct {
	// Programs is the allowlist: names on PATH or absolute paths, in which * stands
	// for any part of a name. [New] resolves each to its file, and only those files run.
	Programs []string
	// Arguments are rules for allowed programs, by name or path.
	Arguments map[string]ArgumentRule
	// BlockedPrograms are names, in which * stands for any text, beside those that never run, such as sudo and rm.
	BlockedPrograms []string
	// BlockedArguments are regular expressions that no argument of any program may contain a match of.
	BlockedArguments []string

	// Dirs, unless empty, are where a process may start, subfolders included. BlockedDirs are where it may not.
	Dirs, BlockedDirs []string
	// Env, unless nil, are the only variables that a caller may set. BlockedEnv
	// are those that it may not, beside the ones that make programs load code.
	Env, BlockedEnv []string

	// MaxArgs, MaxArgBytes and MaxEnv cap the number of arguments, the size of one
	// and the number of variables: 1,000, 64 KiB and 200.
	MaxArgs, MaxArgBytes, MaxEnv int

	// UnsafeAllowShells lets a shell on the allowlist run.
	UnsafeAllowShells bool
	// UnsafeAllowSetuid lets setuid and setgid programs run, and lets descendants gain rights through them.
	UnsafeAllowSetuid bool
}

// An ArgumentRule holds regular expressions, each of which is matched against a whole argument.
type ArgumentRule struct {
	// Allow, unless nil, must have a match for every argument. Without it, a program
	// whose job is to run another, such as env or xargs, is given no arguments.
	Allow []string
	// Deny may have a match for none.
	Deny []string
}

const maxCommandBytes = 128 << 10

// A rulebook is a policy, resolved.
type rulebook struct {
	Policy
	programs         []program
	arguments        map[string][]argumentRule // by real path
	blockedArguments []*regexp.Regexp
	inherited        map[string]string
	warnings         []string
}

type argumentRule struct {
	allow, deny []*regexp.Regexp
	restricts   bool
}

func newRulebook(p Policy) (_ *rulebook, err error) {
	if min(p.MaxArgs, p.MaxArgBytes, p.MaxEnv) < 0 {
		return nil, errors.New("a cap in the policy is negative: leave it zero for the default")
	}
	p.MaxArgs, p.MaxArgBytes, p.MaxEnv = cmp.Or(p.MaxArgs, 1000), cmp.Or(p.MaxArgBytes, 64<<10), cmp.Or(p.MaxEnv, 200)
	p.Env, p.BlockedEnv, p.BlockedPrograms = slices.Clone(p.Env), slices.Clone(p.BlockedEnv), slices.Clone(p.BlockedPrograms)
	b := &rulebook{Policy: p, arguments: map[string][]argumentRule{}, inherited: inheritedEnv()}
	if b.Dirs, err = resolveDirs(p.Dirs); err != nil {
		return nil, err
	}
	if b.BlockedDirs, err = resolveDirs(p.BlockedDirs); err != nil {
		return nil, err
	}
	if b.blockedArguments, err = compileAll("%s", p.BlockedArguments); err != nil {
		return nil, err
	}
	if err := cmp.Or(b.resolveBlocked(), b.resolvePrograms()); err != nil {
		return nil, err
	}
	for name, rule := range p.Arguments {
		allow, allowErr := compileAll(`^(?:%s)$`, rule.Allow)
		deny, denyErr := compileAll(`(?s)^(?:%s)$`, rule.Deny)
		if err := cmp.Or(allowErr, denyErr); err != nil {
			return nil, err
		}
		if found, ok := b.find(name, "/"); ok {
			b.arguments[found.real] = append(b.arguments[found.real], argumentRule{allow, deny, rule.Allow != nil})
		} else if !slices.Contains(p.Programs, name) {
			return nil, fmt.Errorf("there are argument rules for %q, which is not an allowed program: check its spelling", name)
		}
	}
	b.warnOfPrograms()
	return b, nil
}

func compileAll(frame string, patterns []string) (compiled []*regexp.Regexp, err error) {
	for _, pattern := range patterns {
		// Alone first, so that a stray bracket cannot break out of the frame.
		_, bareErr := regexp.Compile(pattern)
		framed, err := regexp.Compile(fmt.Sprintf(frame, pattern))
		if err := cmp.Or(bareErr, err); err != nil {
			return nil, fmt.Errorf("the argument pattern %q: %w", pattern, err)
		}
		compiled = append(compiled, framed)
	}
	return compiled, nil
}

// plan clears a launch.
func (b *rulebook) plan(spec Spec) (launch keeper.Launch, err error) {
	dir, dirErr := b.dir(spec.Dir)
	// The program is judged first, so that a refused one is always reported as such.
	found, err := b.program(spec.Program, dir)
	if err != nil {
		return launch, err
	}
	env, envErr := b.environment(spec.Env)
	if err := cmp.Or(b.checkArguments(found, spec.Args), envErr, dirErr); err != nil {
		return launch, err
	}
	return keeper.Launch{Path: found.real, Argv: append([]string{found.listed}, spec.Args...), Dir: dir, Env: env}, nil
}

func (b *rulebook) checkArguments(p program, args []string) error {
	if len(args) > b.MaxArgs {
		return fail(ErrArgumentRefused, "pass fewer", "there are %d arguments, and the most is %d", len(args), b.MaxArgs)
	}
	rules, restricted, size := b.arguments[p.real], b.isRestricted(p), 0
	for i, arg := range args {
		matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(arg) }
		forbids := func(r argumentRule) bool {
			return r.restricts && !slices.ContainsFunc(r.allow, matches) || slices.ContainsFunc(r.deny, matches)
		}
		switch size += len(arg); {
		case len(arg) > b.MaxArgBytes || size > maxCommandBytes:
			return fail(ErrArgumentRefused, "send long text through stdin", "argument %d is too long: one may have %d bytes, and all together %d", i+1, b.MaxArgBytes, maxCommandBytes)
		case strings.ContainsRune(arg, 0):
			return fail(ErrArgumentRefused, "send binary data through stdin", "argument %d has a NUL byte, which no program can be given", i+1)
		case !restricted && p.runsArgument(arg):
			return fail(ErrArgumentRefused, "start the other program directly", "with these arguments %q could run a program that the allowlist has not cleared", p.name())
		case slices.ContainsFunc(b.blockedArguments, matches) || slices.ContainsFunc(rules, forbids):
			return fail(ErrArgumentRefused, "leave it out, or ask the operator to change the argument rules", "argument %d is not allowed for %q", i+1, p.name())
		}
	}
	return nil
}

func (b *rulebook) isRestricted(p program) bool {
	return slices.ContainsFunc(b.arguments[p.real], func(r argumentRule) bool { return r.restricts })
}

func resolveDirs(dirs []string) (resolved []string, err error) {
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) {
			return nil, fmt.Errorf("the working folder %q is not an absolute path: write it in full", dir)
		}
		resolved = append(resolved, realPath(filepath.Clean(dir)))
	}
	return resolved, nil
}

// realPath resolves the links in as much of an absolute path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

const maxPathBytes = 4096

func (b *rulebook) dir(asked string) (string, error) {
	dir, err := filepath.Abs(asked)
	if err != nil || len(dir) > maxPathBytes {
		return "/", fail(ErrLaunchFailed, "give the absolute path of a folder", "the working folder %.200q cannot be used", asked)
	}
	dir = realPath(dir)
	if asked == "" && len(b.Dirs) > 0 && !b.allowsDir(dir) {
		dir = b.Dirs[0]
	}
	// This comes first, so that nothing is learnt of folders that are not allowed.
	if !b.allowsDir(dir) {
		remedy := "choose another"
		if len(b.Dirs) > 0 {
			remedy += " under " + strings.Join(b.Dirs, " or ")
		}
		return "/", fail(ErrDirRefused, remedy, "the working folder %.200q is not allowed", cmp.Or(asked, dir))
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "/", fail(ErrLaunchFailed, "give a folder that exists", "the working folder %.200q is missing, or is not a folder", cmp.Or(asked, dir))
	}
	return dir, nil
}

func (b *rulebook) allowsDir(dir string) bool {
	under := func(dir, top string) bool { return strings.HasPrefix(dir+"/", strings.TrimSuffix(top, "/")+"/") }
	// Some file systems ignore case, which must not be a way into a blocked folder.
	blocks := func(top string) bool { return under(strings.ToLower(dir), strings.ToLower(top)) }
	allows := func(top string) bool { return under(dir, top) }
	return (len(b.Dirs) == 0 || slices.ContainsFunc(b.Dirs, allows)) && !slices.ContainsFunc(b.BlockedDirs, blocks)
}
