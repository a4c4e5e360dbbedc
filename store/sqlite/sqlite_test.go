package sqlite_test

import (
	"path/filepath"
	"testing"

	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "mcpsafe.db") }

// open returns the store at path, and closes it when the test ends.
func open(t testing.TB, path string) *sqlite.Store {
	t.Helper()
	store, err := sqlite.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	return store
}

func TestPingFailsOnceClosed(t *testing.T) {
	store := open(t, newPath(t))
	if err := store.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	store.Close()
	if store.Ping(t.Context()) == nil {
		t.Error("a closed store answered")
	}
}
