// Package config reads the server's configuration. Each setting in it is
// enforced or refused by name, and a broken one is an error, never skipped.
package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// DefaultPath is the first file that is looked for.
const DefaultPath = "mcp-process-config.json"

const (
	maxFileBytes = 1 << 20
	maxDepth     = 8
)

// Find loads the first source that is there: the path given, the environment's
// text or path, or a file in the working folder. With none, nothing is allowed to run.
func Find(path string, getenv func(string) string) (file File, source string, err error) {
	if text := getenv("MCP_PROCESS_CONFIG"); path == "" && text != "" {
		file, err = Parse([]byte(text))
		return file, "MCP_PROCESS_CONFIG", err
	}
	if path = cmp.Or(path, getenv("MCP_PROCESS_CONFIG_PATH")); path != "" {
		file, err = load(path)
		return file, path, err
	}
	for _, path := range []string{DefaultPath, "config/mcp-process.json"} {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			file, err = load(path)
			return file, path, err
		}
	}
	return Defaults(), "the defaults", nil
}

func load(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return File{}, err
	}
	return Parse(data)
}

// Parse lays a configuration over the defaults.
func Parse(data []byte) (File, error) {
	if len(data) > maxFileBytes {
		return File{}, errors.New("it is over 1 MiB: shorten it")
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(data, &keys); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return File{}, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
		}
		return File{}, errors.New("it is not a JSON object")
	}
	if err := checkUnambiguous(json.NewDecoder(bytes.NewReader(data)), "the configuration", 0); err != nil {
		return File{}, err
	}
	file := Defaults()
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		problems = append(problems, file.set(key, keys[key]))
	}
	return file, errors.Join(append(problems, file.check())...)
}

// checkUnambiguous refuses what the decoder would drop in silence: a repeated key and a null.
func checkUnambiguous(d *json.Decoder, name string, depth int) error {
	token, err := d.Token()
	opening, nested := token.(json.Delim)
	switch {
	case err != nil:
		return err
	case token == nil:
		return fmt.Errorf("%s has a null: give a value, or leave it out", name)
	case !nested:
		return nil
	case depth > maxDepth:
		return fmt.Errorf("%s is nested too deeply", name)
	}
	for seen := map[string]bool{}; d.More(); {
		if opening == '{' {
			key, err := d.Token()
			if err != nil {
				return err
			}
			folded := strings.ToLower(strings.ToUpper(fmt.Sprint(key)))
			if name = fmt.Sprintf("%q", key); seen[folded] {
				return fmt.Errorf("%s is given twice: keep one", name)
			}
			seen[folded] = true
		}
		if err := checkUnambiguous(d, name, depth+1); err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}

func (f *File) set(key string, value json.RawMessage) error {
	if strings.HasPrefix(key, "$") || strings.HasPrefix(key, "_") || slices.Contains([]string{"description", "comment", "name", "version"}, key) {
		return nil
	}
	if instead, ok := unsupported[key]; ok {
		var asked any
		if json.Unmarshal(value, &asked) == nil && isOff(asked) {
			return nil
		}
		return fmt.Errorf("%s is not supported, and would not be enforced: remove it and %s", key, instead)
	}
	alone, _ := json.Marshal(map[string]json.RawMessage{key: value}) // It was decoded a moment ago.
	decoder := json.NewDecoder(bytes.NewReader(alone))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(f)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be, or hold, this %s: see the README for its type", key, wrong.Value)
	} else if err != nil {
		return fmt.Errorf("%q: %s: check it against the README (a key that starts with _ is a comment)", key, strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func isOff(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(v)), func(part any) bool { return !isOff(part) })
	}
	return value == false || value == "" || value == 0.0
}

// Create writes a configuration to start from. It never replaces a file.
func Create(path string) error {
	const starter = `{
  "allowedExecutables": ["node", "npm", "yarn", "python3", "git"],
  "blockShellInterpreters": true,
  "blockSetuidExecutables": true,
  "maxConcurrentProcesses": 10,
  "maxLaunchesPerMinute": 10,
  "maxProcessLifetime": 3600,
  "defaultResourceLimits": {"maxCpuPercent": 80, "maxMemoryMB": 1024, "maxFileDescriptors": 1024, "maxCpuTime": 300, "maxProcesses": 10},
  "allowProcessTermination": true,
  "allowForcedTermination": true,
  "allowStdinInput": true,
  "allowOutputCapture": true,
  "requireConfirmation": false,
  "enableAuditLog": true
}
`
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w (give the path of a new file)", err)
	}
	_, err = f.WriteString(starter)
	return errors.Join(err, f.Close())
}
