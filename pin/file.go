package pin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mcpsafe/mcpsafe/internal/printable"
	"github.com/mcpsafe/mcpsafe/internal/tooldef"
)

const (
	fileVersion  = 1
	maxFileBytes = 64 << 20
)

// definitions are canonical, by tool name.
type definitions map[string]json.RawMessage

type lockFile struct {
	Version int         `json:"version"`
	Tools   definitions `json:"tools"`
}

func readFile(path string) (definitions, error) {
	tools, err := decodeFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the lock file %q (`mcpsafe pin write` makes one): %w", path, err)
	}
	return tools, nil
}

func decodeFile(path string) (definitions, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d MiB", maxFileBytes>>20)
	}
	var lock lockFile
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &lock); err != nil {
		return nil, fmt.Errorf("it is not a lock file: %w", err)
	}
	if lock.Version != fileVersion || lock.Tools == nil {
		return nil, errors.New(`it is not a lock file with "version": 1 and "tools"; a newer one needs a newer mcpsafe`)
	}
	for name, definition := range lock.Tools {
		if lock.Tools[name], err = tooldef.Canonical(definition); err != nil {
			return nil, err
		}
	}
	return lock.Tools, nil
}

// writeFile replaces the file in one step, so that a running guard never reads half of it.
func writeFile(path string, tools definitions) error {
	text, err := indent(lockFile{fileVersion, tools})
	if err != nil {
		return err
	}
	if len(text) > maxFileBytes {
		return fmt.Errorf("the definitions take over %d MiB", maxFileBytes>>20)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".pins-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(text)
	if err = errors.Join(err, temporary.Chmod(0o644), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}

// indent spells out invisible characters, which could hide instructions from a reviewer.
func indent(value any) ([]byte, error) {
	var compact, text bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	err := json.Indent(&text, printable.JSON(bytes.TrimSpace(compact.Bytes())), "", "  ")
	return append(text.Bytes(), '\n'), err
}
