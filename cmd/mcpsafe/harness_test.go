package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

// A harness runs the program in this process, with MCPSAFE_STORE naming a store
// that does not exist yet. It sets the environment, so its test cannot be parallel.
type harness struct {
	t     *testing.T
	path  string // of the store
	stdin string
}

type outcome struct {
	code           int
	stdout, stderr string
}

func newHarness(t *testing.T) *harness {
	h := &harness{t: t, path: filepath.Join(t.TempDir(), "mcpsafe.db")}
	t.Setenv("MCPSAFE_STORE", h.path)
	t.Setenv("MCPSAFE_SECRET", "")
	t.Setenv("MCPSAFE_OLD_SECRETS", "")
	return h
}

func (h *harness) run(args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(h.t.Context(), args, strings.NewReader(h.stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// ok runs a command that must succeed.
func (h *harness) ok(args ...string) outcome {
	h.t.Helper()
	got := h.run(args...)
	if got.code != exitSuccess {
		h.t.Fatalf("mcpsafe %q exited with %d: %s", args, got.code, got.stderr)
	}
	return got
}

// fails runs a command that must exit with code, print nothing on stdout, and mention want on stderr.
func (h *harness) fails(code int, want string, args ...string) outcome {
	h.t.Helper()
	got := h.run(args...)
	if got.code != code || got.stdout != "" || !strings.Contains(got.stderr, want) {
		h.t.Errorf("mcpsafe %q: got %+v, want exit %d and an error with %q", args, got, code, want)
	}
	return got
}

// store opens the store as a server would, until the test ends.
func (h *harness) store() *sqlite.Store {
	h.t.Helper()
	store, err := sqlite.Open(h.t.Context(), h.path)
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { store.Close() })
	return store
}

func (h *harness) wantNoStore() {
	h.t.Helper()
	if files, err := os.ReadDir(filepath.Dir(h.path)); err != nil || len(files) > 0 {
		h.t.Errorf("the store's folder holds %v (%v), want nothing", files, err)
	}
}

// jsonLines decodes output that has one object a line.
func jsonLines[T any](t *testing.T, output string) []T {
	t.Helper()
	var all []T
	for line := range strings.Lines(output) {
		var one T
		if err := json.Unmarshal([]byte(line), &one); err != nil {
			t.Fatalf("line %q: %v", line, err)
		}
		all = append(all, one)
	}
	return all
}
