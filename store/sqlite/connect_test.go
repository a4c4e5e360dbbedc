package sqlite

import (
	"path/filepath"
	"testing"
)

func TestWritesAreDurableAndReadersCannotWrite(t *testing.T) {
	store, err := Open(t.Context(), filepath.Join(t.TempDir(), "mcpsafe.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	store.write.SetMaxIdleConns(0) // The settings must hold on a connection's replacement too.
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "secure_delete": "1"} {
		var got string
		if err := store.write.QueryRow("PRAGMA " + pragma).Scan(&got); err != nil || got != want {
			t.Errorf("%s = %q, %v, want %q", pragma, got, err, want)
		}
	}
	if _, err := store.read.Exec(`DELETE FROM api_keys`); err == nil {
		t.Error("a reader wrote")
	}
}
