package main

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// examples formats commands for the end of a command's help.
func examples(commands ...string) string {
	return "Examples:\n\n\t" + strings.Join(commands, "\n\t")
}

// version is the module's version as the Go tool recorded it.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "mcpsafe (unknown version)"
	}
	return "mcpsafe " + cmp.Or(info.Main.Version, "(devel)") + " " + info.GoVersion
}

func (*keysCreateCommand) Help() string {
	return examples("mcpsafe keys create --user ada --role editor --expires 30d", "mcpsafe keys create --user ci --role editor --tenant acme --only project=apollo")
}

func (*keysCommand) Help() string {
	return examples("mcpsafe keys create --user ada --role editor", "mcpsafe keys list --json", "mcpsafe keys revoke key_0123456789ab")
}

func (*modulesCommand) Help() string {
	return examples("mcpsafe modules grant finance --tenant acme --expires 365d", "mcpsafe modules revoke finance --tenant acme")
}

func (*approvalsCommand) Help() string {
	return examples("mcpsafe approvals list", "mcpsafe approvals show ID", `mcpsafe approvals reject ID --as grace --reason "Wrong customer"`)
}

func (*auditCommand) Help() string {
	return examples("mcpsafe audit tail", "mcpsafe audit export --user ada --outcome denied", "mcpsafe audit verify")
}

func (*suspendCommand) Help() string {
	return examples("mcpsafe suspend --user ada", "mcpsafe suspend --tool deleteNote --tenant acme", "mcpsafe suspend --all")
}

func (*resumeCommand) Help() string {
	return examples("mcpsafe resume --user ada", "mcpsafe resume --all")
}
