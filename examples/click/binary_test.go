package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("CLICK_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

func TestTheDemoWorksOnStdioWithNoBrowser(t *testing.T) {
	program, err := os.Executable()
	must(t, err)
	temporary := t.TempDir()
	child := exec.Command(program, "--demo")
	child.Dir, child.Env = t.TempDir(), append(os.Environ(), "CLICK_TEST_MAIN=1", "MCPSAFE_KEY=", "TMPDIR="+temporary)
	a := connect(t, &mcp.CommandTransport{Command: child, TerminateDuration: patience})
	var names []string
	for tool, err := range a.Tools(t.Context(), nil) {
		must(t, err)
		if tool.Name == "get_approval" {
			continue
		}
		names = append(names, tool.Name)
		input := encoded(tool.InputSchema)
		contains(t, input, `"type":"object"`, `"properties":{`)
		holdsNone(t, tool.Name+"'s schemas", input+encoded(tool.OutputSchema), `"type":[`, "oneOf")
	}
	if !slices.Equal(names, fiveTools) {
		t.Errorf("the tools are %v", names)
	}
	a.useTheFiveTools(nil)
	must(t, a.Close())
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
}

func TestTheCommands(t *testing.T) {
	dir, har := t.TempDir(), filepath.Join(t.TempDir(), "desk.har")
	click := func(args ...string) (string, error) {
		var stdout bytes.Buffer
		err := run(t.Context(), args, &stdout, io.Discard)
		return stdout.String(), err
	}
	must(t, os.WriteFile(har, deskHAR("Firefox"), 0o600))
	text, err := click("import", "--dir", dir, har)
	must(t, err)
	contains(t, text, "Kept 17 of 17", "update   close_issue")
	key, err := click("key", "--dir", dir, "--role", "reviewer")
	must(t, err)
	r := newRig(t, settings{dir: dir})
	v := r.reviewer(strings.TrimSpace(key))
	contains(t, v.get(""), "close_issue")
	contains(t, v.pressPublish("close_issue"), "not published yet", "None of your browsers")

	extension := filepath.Join(t.TempDir(), "new")
	for range 2 {
		_, err = click("extension", extension)
		must(t, err)
	}
	if _, err := click("extension", dir); err == nil || !strings.Contains(err.Error(), "has other files") {
		t.Errorf("writing over other files: %v", err)
	}
	for _, args := range [][]string{{"nope"}, {"--nope"}, {"import"}, {"key", "--role", "king"}, {"--demo", "--dir", dir}, {"--listen", ":0", "--web", ":0"}} {
		if _, err := click(args...); !errors.As(err, new(usageError)) {
			t.Errorf("click %v: %v", args, err)
		}
	}

	for manifest, want := range map[string]string{`{"version":2,"new":1}`: "version 2", "{\n\"version\":1,,": "line 2"} {
		must(t, os.WriteFile(filepath.Join(dir, "manifest.json"), []byte(manifest), 0o600))
		if _, err := click("--dir", dir, "--listen", anyLocalPort); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
