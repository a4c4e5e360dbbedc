// Package extension holds the browser extension, which needs no build step.
package extension

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed files
var files embed.FS

// Write puts the extension in dir, which must be new, empty, or hold an earlier copy.
func Write(dir string) error {
	present, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if manifest, _ := os.ReadFile(filepath.Join(dir, "manifest.json")); len(present) > 0 && !strings.Contains(string(manifest), `"name": "MCP.click"`) {
		return fmt.Errorf("%s has other files in it: give a new folder", dir)
	}
	entries, err := files.ReadDir("files")
	err = errors.Join(err, os.MkdirAll(dir, 0o750))
	for _, entry := range entries {
		if err != nil {
			break
		}
		var data []byte
		if data, err = files.ReadFile("files/" + entry.Name()); err == nil {
			err = os.WriteFile(filepath.Join(dir, entry.Name()), data, 0o600)
		}
	}
	return err
}

// Stylesheet is that of the extension's pages, which the review page shares.
//
//go:embed files/style.css
var Stylesheet []byte
