package procmgr

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// These are patterns of lower-case names.
var (
	neverRun = strings.Fields(`sudo sudoedit su doas pkexec runuser run0 chmod chown chgrp rm rmdir dd mkfs mkfs.* fdisk parted
		iptables iptables-* ip6tables ip6tables-* nft systemctl launchctl service reboot shutdown halt poweroff
		runas.exe psexec.exe psexec64.exe del.exe erase.exe format.com diskpart.exe bcdedit.exe reg.exe regedit.exe
		sc.exe net.exe netsh.exe wmic.exe msiexec.exe taskkill.exe shutdown.exe`)
	shells = strings.Fields(`sh ash bash rbash dash zsh zsh[-0-9]* fish csh tcsh ksh ksh93 mksh yash nu elvish xonsh
		pwsh powershell cmd.exe powershell.exe pwsh.exe`)
	// wrappers exist to run the program that their arguments name.
	wrappers = strings.Fields(`env xargs nice ionice nohup setsid timeout time stdbuf chroot chrt taskset flock watch script
		unshare nsenter setarch linux32 linux64 prlimit setpriv runcon choom sg newgrp strace ltrace parallel run-parts
		busybox toybox coreutils start-stop-daemon systemd-run caffeinate arch xcrun open xdg-open ld.so ld-*.so*`)
	// runners can run other programs, among much else.
	runners = strings.Fields(`node nodejs npm npx yarn pnpm deno bun python python[0-9]* pip pip[0-9]* uv uvx perl perl[0-9]* ruby ruby[0-9]*
		php php[0-9]* lua lua[0-9]* tclsh* java go cargo gcc g++ cc clang make cmake git awk gawk mawk sed find tar zip sort split
		rsync ssh scp docker podman kubectl vi vim nvim emacs ed less more man gdb lldb sqlite3 psql mysql osascript tmux screen`)
)

// A program is an entry of the allowlist.
type program struct {
	// listed is its argv[0]. The caller has no say in that, since it picks the job of a file such as busybox.
	listed string
	real   string
}

func (p program) name() string { return filepath.Base(p.listed) }

func (p program) isIn(patterns []string) bool {
	return nameIn(patterns, p.listed) || nameIn(patterns, p.real)
}

func nameIn(patterns []string, path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name) // Patterns are checked at the start.
		return matched
	})
}

func (p program) isWrapper() bool {
	if nameIn([]string{"busybox", "toybox", "coreutils"}, p.real) {
		return nameIn(wrappers, p.listed)
	}
	return p.isIn(wrappers)
}

func (p program) runsArgument(arg string) bool {
	return p.isWrapper() || p.isIn([]string{"find"}) && slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, arg)
}

func searchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// resolveBlocked also blocks the name of the file that a blocked name is a link to, unless other programs share that file.
func (b *rulebook) resolveBlocked() error {
	for i, entry := range b.BlockedPrograms {
		b.BlockedPrograms[i] = strings.ToLower(filepath.Base(entry))
		if _, err := filepath.Match(b.BlockedPrograms[i], ""); err != nil {
			return fmt.Errorf("the blocked program %q: %w", entry, err)
		}
		for _, p := range locate(entry) {
			if target := strings.ToLower(filepath.Base(p.real)); !nameIn(wrappers, target) {
				b.BlockedPrograms = append(b.BlockedPrograms, target)
			}
		}
	}
	return nil
}

func (b *rulebook) resolvePrograms() error {
	for _, entry := range b.Programs {
		if entry == "" || strings.Contains(entry, "/") && !filepath.IsAbs(entry) {
			return fmt.Errorf("the allowed program %q is neither a name nor an absolute path: write it in full", entry)
		}
		found := locate(entry)
		if len(found) == 0 {
			b.warn("%q is allowed, but no such program is installed", entry)
		}
		b.programs = append(b.programs, found...)
	}
	return nil
}

// locate returns the programs that an entry names. Of those with one name on PATH, only the first counts.
func locate(entry string) (found []program) {
	dirs := searchPath()
	if filepath.IsAbs(entry) {
		dirs = []string{"/"}
	}
	onlyStars := strings.NewReplacer(`\`, `\\`, `[`, `\[`, `?`, `\?`)
	taken := map[string]bool{}
	for _, dir := range dirs {
		paths := []string{filepath.Join(dir, entry)}
		if strings.Contains(entry, "*") {
			paths, _ = filepath.Glob(onlyStars.Replace(paths[0])) // With only stars, no pattern is malformed.
		}
		for _, path := range paths {
			name := strings.TrimPrefix(path, filepath.Clean(dir))
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && !taken[name] {
				taken[name], found = true, append(found, program{path, realPath(path)})
			}
		}
	}
	return found
}

func (b *rulebook) warn(format string, args ...any) {
	b.warnings = append(b.warnings, fmt.Sprintf(format, args...))
}

func (b *rulebook) warnOfPrograms() {
	if len(b.Programs) == 0 {
		b.warn("no program is allowed, so nothing can run")
	}
	for _, p := range b.programs {
		switch {
		case b.blocks(p) != nil:
			b.warn("%q is on the allowlist, but is blocked and will not run", p.name())
		case p.isWrapper() && !b.isRestricted(p):
			b.warn("%q can run other programs, so it is given no arguments until a rule allows some", p.name())
		case p.isWrapper() || p.isIn(shells) || p.isIn(runners):
			b.warn("%q can run other programs, which the allowlist does not cover: confine it with argument rules or a sandbox", p.name())
		}
	}
}

// find returns the entry that a name or path means. A link under another name is not it.
func (b *rulebook) find(asked, dir string) (program, bool) {
	name, target := filepath.Base(asked), ""
	if len(asked) > maxPathBytes {
		return program{}, false
	}
	if filepath.IsAbs(asked) {
		target = realPath(asked)
	} else if name != asked {
		target = realPath(filepath.Join(dir, asked))
	}
	for _, nameOf := range []func(program) string{program.name, func(p program) string { return filepath.Base(p.real) }} {
		for _, p := range b.programs {
			if nameOf(p) == name && (target == "" || target == p.real) {
				return p, true
			}
		}
	}
	return program{}, false
}

func (b *rulebook) blocks(p program) error {
	switch {
	case p.isIn(neverRun) || p.isIn(b.BlockedPrograms):
		return fail(ErrProgramBlocked, "do the job with another program", "%.200q is blocked as dangerous", p.name())
	case p.isIn(shells) && !b.UnsafeAllowShells:
		return fail(ErrProgramBlocked, "start the program itself, with its arguments as a list", "%.200q is a shell, and shells are blocked", p.name())
	}
	return nil
}

func (b *rulebook) program(asked, dir string) (program, error) {
	if err := b.blocks(program{asked, asked}); err != nil {
		return program{}, err
	}
	p, ok := b.find(asked, dir)
	if !ok && slices.Contains(b.Programs, asked) && !strings.Contains(asked, "*") {
		return p, fail(ErrProgramNotAllowed, "have the operator install it and restart", "%.200q is on the allowlist, but was not found at the start", asked)
	} else if !ok {
		return p, fail(ErrProgramNotAllowed, "use an allowed program, or have the operator add this one", "%.200q is not in the allowlist", asked)
	}
	if err := b.blocks(p); err != nil {
		return p, err
	}
	info, err := os.Lstat(p.real)
	switch {
	case err != nil || !info.Mode().IsRegular():
		return p, fail(ErrProgramNotAllowed, "have the operator restart", "%.200q has been moved or replaced by a link since the start", asked)
	case info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0 && !b.UnsafeAllowSetuid:
		return p, fail(ErrProgramBlocked, "do the job with another program", "%.200q is setuid or setgid, and such programs are blocked", asked)
	}
	return p, nil
}
