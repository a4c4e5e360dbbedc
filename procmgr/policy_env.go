package procmgr

import (
	"maps"
	"os"
	"slices"
	"strings"
)

const (
	maxValueBytes = 4096
	maxEnvBytes   = 64 << 10
)

// dangerousEnv are patterns of the variables that make a program load or run something else.
var dangerousEnv = strings.Fields(strings.ToLower(`LD_* DYLD_* _RLD* GLIBC_TUNABLES GCONV_PATH LOCPATH NLSPATH HOSTALIASES MALLOC_* OPENSSL_*
	PATH PATHEXT COMSPEC PROCESSOR_ARCHITECTURE HOME XDG_CONFIG_* SHELL IFS ENV BASH* SHELLOPTS PS4 PROMPT_COMMAND CDPATH ZDOTDIR
	NODE_OPTIONS NODE_PATH NODE_REPL_EXTERNAL_MODULE NPM_CONFIG_* YARN_* BUN_OPTIONS
	PYTHONPATH PYTHONHOME PYTHONSTARTUP PYTHONINSPECT PYTHONWARNINGS PYTHONBREAKPOINT PYTHONUSERBASE PYTHONEXECUTABLE PYTHONPLATLIBDIR PYTHONPYCACHEPREFIX PIP_*
	PERL5* PERLLIB RUBYLIB RUBYOPT GEM_HOME GEM_PATH LUA_* PHPRC PHP_INI_SCAN_DIR CLASSPATH *JAVA_OPTIONS JAVA_TOOL_OPTIONS DOTNET_STARTUP_HOOKS
	GOFLAGS GOENV GOROOT GOTOOLCHAIN CC CXX RUSTC* MAKEFLAGS MAKEFILES TAR_OPTIONS
	GIT_CONFIG* GIT_SSH* GIT_DIR GIT_COMMON_DIR GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND GIT_TEMPLATE_DIR GIT_ALLOW_PROTOCOL GIT_TRACE*
	*ASKPASS *PAGER *EDITOR VISUAL BROWSER LESSOPEN LESSCLOSE PROCMGR_*`))

func inheritedEnv() map[string]string {
	env := map[string]string{"PATH": strings.Join(searchPath(), string(os.PathListSeparator))}
	if env["PATH"] == "" {
		env["PATH"] = "/usr/bin:/bin" // An empty one would mean the working folder.
	}
	for _, name := range []string{"HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	return env
}

func isEnvName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}

func (b *rulebook) environment(asked map[string]string) ([]string, error) {
	if len(asked) > b.MaxEnv {
		return nil, fail(ErrEnvRefused, "set fewer", "there are %d variables, and the most is %d", len(asked), b.MaxEnv)
	}
	env, size := maps.Clone(b.inherited), 0
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		value := asked[name]
		blocks := func(blocked string) bool {
			return strings.EqualFold(blocked, name) || nameIn([]string{strings.ToLower(blocked)}, name)
		}
		switch size += len(name) + len(value); {
		case !isEnvName(name):
			return nil, fail(ErrEnvRefused, "use only letters, digits and underscores", "%.100q is not a variable's name", name)
		case nameIn(dangerousEnv, name):
			return nil, fail(ErrEnvRefused, "leave it out", "the variable %.100s is refused, since it can make a program load or run something else", name)
		case slices.ContainsFunc(b.BlockedEnv, blocks) || b.Env != nil && !slices.Contains(b.Env, name):
			return nil, fail(ErrEnvRefused, "leave it out, or have the operator allow it", "the variable %.100s is not allowed", name)
		case len(value) > maxValueBytes || size > maxEnvBytes || strings.ContainsRune(value, 0):
			return nil, fail(ErrEnvRefused, "send such data through stdin", "the variable %.100s has a NUL byte or is too long: a value may have %d bytes, and all together %d", name, maxValueBytes, maxEnvBytes)
		}
		env[name] = value
	}
	pairs := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs, nil
}
