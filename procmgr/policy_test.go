//go:build linux || darwin

package procmgr_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

// copyAs makes a harmless program with an alarming name.
func copyAs(t *testing.T, dir, name string) string {
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte("#!"+child+" say="+name+"\n"), 0o700))
	return path
}

func linkAs(t *testing.T, target, name string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.Symlink(target, path))
	return path
}

func allow(t *testing.T, policy procmgr.Policy) *procmgr.Manager {
	return manage(t, procmgr.Config{Policy: policy})
}

func TestAnEmptyAllowlistRunsNothing(t *testing.T) {
	m := allow(t, procmgr.Policy{Programs: []string{}})
	_, err := m.Start(modes("say=hi"))
	wantErr(t, err, procmgr.ErrProgramNotAllowed)
	if !strings.Contains(strings.Join(m.Warnings(), ""), "nothing can run") {
		t.Error(m.Warnings())
	}
}

func TestOnlyTheListedFilePasses(t *testing.T) {
	t.Setenv("PATH", ".:"+filepath.Dir(child))
	elsewhere := t.TempDir()
	t.Chdir(elsewhere)
	lookAlike := copyAs(t, elsewhere, "testchild")
	for _, entry := range []string{"testchild", "test*", child, filepath.Dir(child) + "/*"} {
		m := allow(t, procmgr.Policy{Programs: []string{entry}})
		for _, program := range []string{"testchild", child, linkAs(t, child, "testchild")} {
			if got := output(t, m, procmgr.Spec{Program: program, Args: []string{"name"}}); got != child+"\n" {
				t.Errorf("%s under %s ran as %q", program, entry, got)
			}
		}
		for _, program := range []string{lookAlike, "./testchild", linkAs(t, child, "other"), "", "test*", "testchild\x00", "/" + strings.Repeat("a/", 100_000)} {
			wantErr(t, m.Check(procmgr.Spec{Program: program}), procmgr.ErrProgramNotAllowed)
		}
	}
}

func TestTheAllowlistIsFixedAtTheStart(t *testing.T) {
	dir := t.TempDir()
	early := copyAs(t, dir, "early")
	m := allow(t, procmgr.Policy{Programs: []string{dir + "/*"}})
	must(t, m.Check(procmgr.Spec{Program: early}))
	wantErr(t, m.Check(procmgr.Spec{Program: copyAs(t, dir, "late")}), procmgr.ErrProgramNotAllowed)
	must(t, errors.Join(os.Remove(early), os.Symlink(child, early)))
	wantErr(t, m.Check(procmgr.Spec{Program: "early"}), procmgr.ErrProgramNotAllowed)
}

func TestBlockedProgramsStayBlockedOnTheAllowlist(t *testing.T) {
	dir := t.TempDir()
	var programs []string
	for _, name := range []string{"sudo", "rm", "RM", "mkfs.ext4", "bash", "dash", "pwsh", "mine"} {
		programs = append(programs, copyAs(t, dir, name))
	}
	setuid := copyAs(t, dir, "raised")
	must(t, os.Chmod(setuid, 0o700|os.ModeSetuid))
	programs = append(programs, setuid, linkAs(t, programs[1], "tidy"))
	m := allow(t, procmgr.Policy{Programs: programs, BlockedPrograms: []string{"mi*"}})
	for _, program := range append(programs, "doas") {
		wantErr(t, m.Check(procmgr.Spec{Program: program}), procmgr.ErrProgramBlocked)
	}
	unsafe := allow(t, procmgr.Policy{Programs: programs, UnsafeAllowShells: true, UnsafeAllowSetuid: true})
	must(t, errors.Join(unsafe.Check(procmgr.Spec{Program: "dash"}), unsafe.Check(procmgr.Spec{Program: "raised"})))
	wantErr(t, unsafe.Check(procmgr.Spec{Program: "rm"}), procmgr.ErrProgramBlocked)
}

func TestArgumentsArePlainText(t *testing.T) {
	dir := t.TempDir()
	args := []string{"$(touch f)", "x\ntouch f", "`touch f`", "a=1&b=2", "; touch f", "../*", "", "\xff"}
	got := output(t, allow(t, procmgr.Policy{}), procmgr.Spec{Program: child, Args: append([]string{"echo"}, args...), Dir: dir})
	if made, _ := os.ReadDir(dir); got != strings.Join(args, "\n") || len(made) > 0 {
		t.Errorf("printed %q and made %v", got, made)
	}
}

func TestArgumentRules(t *testing.T) {
	alias := linkAs(t, child, "alias")
	m := allow(t, procmgr.Policy{
		Programs: []string{child, alias}, BlockedArguments: []string{"secret"}, MaxArgs: 3, MaxArgBytes: 20,
		Arguments: map[string]procmgr.ArgumentRule{"testchild": {Allow: []string{`say=[^;]*`, "pid|pwd"}, Deny: []string{"say=no.*"}}},
	})
	for _, program := range []string{child, alias} {
		must(t, m.Check(procmgr.Spec{Program: program, Args: []string{"say=yes", "pid", "pwd"}}))
		for _, args := range [][]string{
			{"env"}, {"pidx"}, {"xpwd"}, {"pid\n"}, {"pid", "say=no\nway"}, {"say=a secret"}, {"say=\x00"},
			{"pid", "pid", "pid", "pid"}, {"say=" + strings.Repeat("a", 17)},
		} {
			wantErr(t, m.Check(procmgr.Spec{Program: program, Args: args}), procmgr.ErrArgumentRefused)
		}
	}
	long := slices.Repeat([]string{strings.Repeat("a", 60<<10)}, 3)
	wantErr(t, allow(t, procmgr.Policy{}).Check(procmgr.Spec{Program: child, Args: long}), procmgr.ErrArgumentRefused)
}

func TestProgramsThatRunOthersAreWarnedOfAndWrappersGetNoArguments(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"env", "xargs", "nice", "find", "node", "python3.12", "wc"} {
		copyAs(t, dir, name)
	}
	m := allow(t, procmgr.Policy{Programs: []string{dir + "/*", "absent-program"}, Arguments: map[string]procmgr.ArgumentRule{
		"nice": {Allow: []string{"wc"}}, "xargs": {Deny: []string{"rm"}},
	}})
	for line, want := range map[string]error{
		"env": nil, "nice wc": nil, "find . -name x": nil, "env id": procmgr.ErrArgumentRefused, "env -Sid": procmgr.ErrArgumentRefused,
		"xargs id": procmgr.ErrArgumentRefused, "nice id": procmgr.ErrArgumentRefused, "find . -exec id ;": procmgr.ErrArgumentRefused,
	} {
		words := strings.Fields(line)
		wantErr(t, m.Check(procmgr.Spec{Program: words[0], Args: words[1:]}), want)
	}
	warnings := strings.Join(m.Warnings(), "\n")
	for _, name := range []string{"env", "nice", "node", "python3.12", "absent-program", "wc"} {
		if strings.Contains(warnings, `"`+name+`"`) == (name == "wc") {
			t.Errorf("%s in:\n%s", name, warnings)
		}
	}
}

func TestOnlyRootIsWarnedOfItsRights(t *testing.T) {
	if warnings := allow(t, procmgr.Policy{}).Warnings(); strings.Contains(strings.Join(warnings, ""), "as root") != (os.Geteuid() == 0) {
		t.Error(warnings)
	}
}

func TestWorkingFolders(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	work := filepath.Join(top, "work")
	must(t, errors.Join(os.MkdirAll(work+"/sub", 0o700), os.Mkdir(work+"/private", 0o700), os.Mkdir(work+"2", 0o700), os.Symlink(top, work+"/out")))
	m := allow(t, procmgr.Policy{Dirs: []string{linkAs(t, work, "link")}, BlockedDirs: []string{work + "/private"}})
	for dir, want := range map[string]string{"": work, work + "/sub": work + "/sub"} {
		if got := output(t, m, procmgr.Spec{Program: child, Args: []string{"pwd"}, Dir: dir}); got != want+"\n" {
			t.Errorf("%q ran in %q", dir, got)
		}
	}
	for _, dir := range []string{top, work + "2", work + "/..", work + "/out", work + "/out/missing", work + "/private", top + "/missing", "."} {
		wantErr(t, m.Check(procmgr.Spec{Program: child, Dir: dir}), procmgr.ErrDirRefused)
	}
	wantErr(t, m.Check(procmgr.Spec{Program: child, Dir: work + "/missing"}), procmgr.ErrLaunchFailed)
}

func TestTheEnvironmentIsClean(t *testing.T) {
	t.Setenv("SERVER_SECRET", "hunter2")
	m := allow(t, procmgr.Policy{BlockedEnv: []string{"aws_*"}, MaxEnv: 2})
	got := output(t, m, procmgr.Spec{Program: child, Args: []string{"env"}, Env: map[string]string{"GREETING": "$(a)\nb"}})
	if strings.Contains(got, "hunter2") || strings.Contains(got, "PROCMGR") || !strings.Contains(got, "GREETING=$(a)\nb") || !strings.Contains(got, "PATH=/") {
		t.Error(got)
	}
	for name := range strings.FieldsSeq("LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES PATH Path NODE_OPTIONS BASH_ENV PYTHONPATH npm_config_script_shell GIT_SSH_COMMAND HOME AWS_KEY PATH=/x: é") {
		wantErr(t, m.Check(procmgr.Spec{Program: child, Env: map[string]string{name: "x"}}), procmgr.ErrEnvRefused)
	}
	for _, env := range []map[string]string{{"A": strings.Repeat("a", 4097)}, {"A": "\x00"}, {"": ""}, {"A": "", "B": "", "C": ""}} {
		wantErr(t, m.Check(procmgr.Spec{Program: child, Env: env}), procmgr.ErrEnvRefused)
	}
	only := allow(t, procmgr.Policy{Env: []string{"A", "LD_PRELOAD"}})
	for name, want := range map[string]error{"A": nil, "B": procmgr.ErrEnvRefused, "LD_PRELOAD": procmgr.ErrEnvRefused} {
		wantErr(t, only.Check(procmgr.Spec{Program: child, Env: map[string]string{name: ""}}), want)
	}
}

func TestABadConfigIsAnError(t *testing.T) {
	rule := func(name, pattern string) procmgr.Policy {
		return procmgr.Policy{Programs: []string{child}, Arguments: map[string]procmgr.ArgumentRule{name: {Allow: []string{pattern}}}}
	}
	for want, cfg := range map[string]procmgr.Config{
		"absolute path: write": {Policy: procmgr.Policy{Programs: []string{"bin/x"}}},
		"working folder":       {Policy: procmgr.Policy{Dirs: []string{"work"}}},
		"argument pattern":     {Policy: rule(child, "a)|(?:b")},
		"check its spelling":   {Policy: rule("tsetchild", "a")},
		"blocked program":      {Policy: procmgr.Policy{BlockedPrograms: []string{"a["}}},
		"negative":             {DefaultTimeout: -time.Second},
		"no launch":            {LaunchRates: []procmgr.Rate{{}}},
		"above the maximum":    {DefaultLimits: procmgr.Limits{Memory: 2}, MaxLimits: procmgr.Limits{Memory: 1}},
		"sandbox":              {Sandbox: &procmgr.Sandbox{Read: []string{"/no/such/folder"}}},
	} {
		if _, err := procmgr.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
