package config

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

// A File is the settings that are enforced. The README describes each.
// A key is its field's name; a nil pointer is one that was left out.
type File struct {
	AllowedExecutables, AdditionalBlockedExecutables     []string
	BlockShellInterpreters, BlockSetuidExecutables       bool
	ArgumentRules                                        map[string]procmgr.ArgumentRule
	BlockedArgumentPatterns                              []string
	AllowedEnvVars, AdditionalBlockedEnvVars             []string
	AllowedWorkingDirectories, BlockedWorkingDirectories []string
	MaxArgumentCount, MaxArgumentLength, MaxEnvVarCount  *int

	MaxConcurrentProcesses, MaxConcurrentProcessesPerAgent      *int
	MaxLaunchesPerMinute, MaxLaunchesPerHour, MaxTotalProcesses *int
	MaxProcessLifetime, DefaultProcessTimeout                   *int // seconds
	MaxOutputBufferSize, MaxTotalOutputSize                     *int
	DefaultResourceLimits, MaximumResourceLimits                Limits
	StrictResourceEnforcement                                   bool

	AllowProcessTermination, AllowForcedTermination       bool
	AllowGroupTermination                                 *bool
	AllowStdinInput, BlockBinaryStdin, AllowOutputCapture bool
	RequireConfirmation, RequireTerminationConfirmation   bool
	RequireConfirmationFor                                []string

	Sandbox                                *procmgr.Sandbox
	BlockNetworkAccess, ReadOnlyFilesystem bool

	EnableAuditLog bool
	AuditLogPath   string
	AuditLogLevel  slog.Level
}

const (
	useSandbox   = "use sandbox"
	useContainer = "use sandbox, or run the server in a container"
	useFirewall  = "use blockNetworkAccess or a firewall"
	useSchedule  = "run mcpsafe suspend and resume on a schedule"
	useAuditLog  = "watch the audit log"
)

// unsupported are the keys that are refused unless they ask for nothing, with what to do instead.
var unsupported = map[string]string{
	"enableChroot": useSandbox, "chrootDirectory": useSandbox, "enableSeccomp": useSandbox, "seccompProfile": useSandbox,
	"enableMAC": useSandbox, "macProfile": useSandbox,
	"enableNamespaces": useContainer, "namespaces": useContainer, "tmpfsSize": useContainer,
	"dropCapabilities":           "run the server as a user who has none",
	"allowedNetworkDestinations": useFirewall, "blockedNetworkDestinations": useFirewall,
	"allowedTimeWindows": useSchedule, "blockedTimeWindows": useSchedule,
	"enableSecurityAlerts": useAuditLog, "securityAlertWebhook": useAuditLog,
	"rateLimitCooldownSeconds": "use maxLaunchesPerHour",
	"autoApproveAfterCount":    "confirm each launch, or none",
}

// Defaults allows no program.
func Defaults() File {
	return File{
		BlockShellInterpreters: true, BlockSetuidExecutables: true,
		MaxConcurrentProcesses: new(10), MaxLaunchesPerMinute: new(10),
		AllowProcessTermination: true, AllowForcedTermination: true, AllowStdinInput: true, AllowOutputCapture: true,
		EnableAuditLog: true,
	}
}

// Limits are resource limits as the configuration and the tools write them.
type Limits struct {
	MaxCPUPercent      float64 `json:"maxCpuPercent,omitempty"`
	MaxMemoryMB        float64 `json:"maxMemoryMB,omitempty"`
	MaxCPUTime         float64 `json:"maxCpuTime,omitempty"` // seconds
	MaxFileDescriptors int     `json:"maxFileDescriptors,omitempty"`
	MaxProcesses       int     `json:"maxProcesses,omitempty"`
}

// MaxFigure bounds every number, so that none overflows when its unit is changed.
const MaxFigure = math.MaxInt32

// Convert rounds up, since zero would mean no limit.
func (l Limits) Convert() procmgr.Limits {
	return procmgr.Limits{
		CPUPercent: l.MaxCPUPercent, Memory: int64(math.Ceil(l.MaxMemoryMB * (1 << 20))),
		CPUTime:     time.Duration(math.Ceil(l.MaxCPUTime * float64(time.Second))),
		Descriptors: l.MaxFileDescriptors, Processes: l.MaxProcesses,
	}
}

func (f File) check() error {
	var problems []error
	counts := map[string]*int{
		"maxArgumentCount": f.MaxArgumentCount, "maxArgumentLength": f.MaxArgumentLength, "maxEnvVarCount": f.MaxEnvVarCount,
		"maxConcurrentProcesses": f.MaxConcurrentProcesses, "maxConcurrentProcessesPerAgent": f.MaxConcurrentProcessesPerAgent,
		"maxLaunchesPerMinute": f.MaxLaunchesPerMinute, "maxLaunchesPerHour": f.MaxLaunchesPerHour, "maxTotalProcesses": f.MaxTotalProcesses,
		"maxProcessLifetime": f.MaxProcessLifetime, "defaultProcessTimeout": f.DefaultProcessTimeout,
		"maxOutputBufferSize": f.MaxOutputBufferSize, "maxTotalOutputSize": f.MaxTotalOutputSize,
	}
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		if n := counts[key]; n != nil && (*n <= 0 || *n > MaxFigure) {
			problems = append(problems, fmt.Errorf("%s is %d: make it from 1 to %d, or leave it out", key, *n, MaxFigure))
		}
	}
	for key, l := range map[string]Limits{"defaultResourceLimits": f.DefaultResourceLimits, "maximumResourceLimits": f.MaximumResourceLimits} {
		figures := []float64{l.MaxCPUPercent, l.MaxMemoryMB, l.MaxCPUTime, float64(l.MaxFileDescriptors), float64(l.MaxProcesses)}
		if slices.Min(figures) < 0 || slices.Max(figures) > MaxFigure {
			problems = append(problems, fmt.Errorf("%s has a figure that is out of range: make each from 0 to %d", key, MaxFigure))
		}
	}
	if f.Sandbox != nil && (f.BlockNetworkAccess && f.Sandbox.AllowNetwork || f.ReadOnlyFilesystem && len(f.Sandbox.Write) > 0) {
		problems = append(problems, errors.New("sandbox allows what blockNetworkAccess or readOnlyFilesystem forbids: remove one"))
	}
	return errors.Join(problems...)
}

func orZero(n *int) int {
	if n == nil {
		return 0
	}
	return *n
}

// Manager returns the settings that the process manager enforces.
func (f File) Manager() procmgr.Config {
	cfg := procmgr.Config{
		Policy: procmgr.Policy{
			Programs: f.AllowedExecutables, BlockedPrograms: f.AdditionalBlockedExecutables,
			Arguments: f.ArgumentRules, BlockedArguments: f.BlockedArgumentPatterns,
			Dirs: f.AllowedWorkingDirectories, BlockedDirs: f.BlockedWorkingDirectories,
			Env: f.AllowedEnvVars, BlockedEnv: f.AdditionalBlockedEnvVars,
			MaxArgs: orZero(f.MaxArgumentCount), MaxArgBytes: orZero(f.MaxArgumentLength), MaxEnv: orZero(f.MaxEnvVarCount),
			UnsafeAllowShells: !f.BlockShellInterpreters, UnsafeAllowSetuid: !f.BlockSetuidExecutables,
		},
		Sandbox:       f.sandbox(),
		DefaultLimits: f.DefaultResourceLimits.Convert(), MaxLimits: f.MaximumResourceLimits.Convert(),
		MaxLifetime:    time.Duration(orZero(f.MaxProcessLifetime)) * time.Second,
		DefaultTimeout: time.Duration(orZero(f.DefaultProcessTimeout)) * time.Second,
		MaxRunning:     orZero(f.MaxConcurrentProcesses), MaxRunningPerOwner: orZero(f.MaxConcurrentProcessesPerAgent),
		StreamBytes: orZero(f.MaxOutputBufferSize), OutputBytes: orZero(f.MaxTotalOutputSize),
	}
	if cfg.DefaultTimeout == 0 {
		cfg.DefaultTimeout = cfg.MaxLifetime
	}
	// Most configurations have a share of 80, and killing at that would end any busy program.
	cfg.DefaultLimits.Throttle, cfg.MaxLimits.Throttle = !f.StrictResourceEnforcement, !f.StrictResourceEnforcement
	windows := []time.Duration{0, time.Hour, time.Minute}
	for i, launches := range []*int{f.MaxTotalProcesses, f.MaxLaunchesPerHour, f.MaxLaunchesPerMinute} {
		if launches != nil {
			cfg.LaunchRates = append(cfg.LaunchRates, procmgr.Rate{Launches: *launches, Window: windows[i]})
		}
	}
	return cfg
}

// systemPaths are what nearly any program must read in order to start.
var systemPaths = []string{
	"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/localtime", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
	"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/dev/urandom", "/dev/zero",
}

func (f File) sandbox() *procmgr.Sandbox {
	if f.Sandbox != nil {
		own := *f.Sandbox
		missing := func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		}
		own.Read = append(slices.DeleteFunc(slices.Clone(systemPaths), missing), own.Read...)
		return &own
	}
	if !f.BlockNetworkAccess && !f.ReadOnlyFilesystem {
		return nil
	}
	wide := &procmgr.Sandbox{Read: []string{"/"}, AllowNetwork: !f.BlockNetworkAccess}
	if !f.ReadOnlyFilesystem {
		wide.Write = wide.Read
	}
	return wide
}

// ConfirmsLaunches is true for any list of programs too: a gate is on a tool, not on its arguments.
func (f File) ConfirmsLaunches() bool {
	return f.RequireConfirmation || len(f.RequireConfirmationFor) > 0
}

// Confirms reports whether any call can wait for a person, which takes a store.
func (f File) Confirms() bool { return f.ConfirmsLaunches() || f.RequireTerminationConfirmation }
