package tools

import (
	"math"
	"time"

	"github.com/mcpsafe/mcpsafe/examples/process/internal/config"
)

// The longest times that a call can name, in milliseconds. A wait stays within the guard's two minutes.
const (
	maxWait    = 100_000
	maxTimeout = 365 * 24 * 3600 * 1000
)

// millis is a time as the tools write it.
type millis float64

func (m millis) duration() time.Duration { return time.Duration(math.Ceil(float64(m) * 1e6)) }

func object(properties fields, required ...string) fields {
	schema := fields{"type": "object", "properties": properties}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

// closed is for a nested object, where a misspelt key would lift a limit.
func closed(description string, properties fields, required ...string) fields {
	schema := object(properties, required...)
	schema["description"], schema["additionalProperties"] = description, false
	return schema
}

func text(description string) fields { return fields{"type": "string", "description": description} }

func oneOf(description string, values ...string) fields {
	return fields{"type": "string", "description": description, "enum": values, "default": values[0]}
}

func flag(description string, byDefault bool) fields {
	return fields{"type": "boolean", "description": description, "default": byDefault}
}

func number(description string, most int64) fields {
	return fields{"type": "number", "description": description, "minimum": 0, "maximum": most}
}

func integer(description string, least, most int64) fields {
	return fields{"type": "integer", "description": description, "minimum": least, "maximum": most}
}

func withDefault(schema fields, value any) fields {
	schema["default"] = value
	return schema
}

// ofProcess is the schema of a tool that takes a pid.
func ofProcess(properties fields, required ...string) fields {
	properties["pid"] = fields{"type": "integer", "description": "The pid that process_start returned."}
	return object(properties, append([]string{"pid"}, required...)...)
}

// ofLaunch adds what is needed to start a program.
func ofLaunch(properties fields, required ...string) fields {
	properties["executable"] = text("A program on the allowlist, by name or path.")
	properties["args"] = fields{"type": "array", "items": fields{"type": "string"}, "description": "Its arguments. Each is passed as plain text."}
	properties["cwd"] = text("The working folder.")
	properties["env"] = fields{"type": "object", "additionalProperties": fields{"type": "string"}, "description": "Variables to add to a clean environment."}
	properties["resourceLimits"] = closed("Limits on the process and all its descendants, which are killed if they exceed one.", fields{
		"maxCpuPercent":      number("CPU share over two seconds; 100 is one core.", config.MaxFigure),
		"maxMemoryMB":        number("Resident memory in MiB.", config.MaxFigure),
		"maxCpuTime":         number("CPU time in seconds.", config.MaxFigure),
		"maxFileDescriptors": integer("Open files and sockets.", 0, config.MaxFigure),
		"maxProcesses":       integer("Processes, the first one included.", 0, config.MaxFigure),
	})
	return object(properties, append(required, "executable")...)
}
