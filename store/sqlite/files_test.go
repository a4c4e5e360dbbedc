package sqlite_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// filesBeside returns the content of each file in path's folder.
func filesBeside(t *testing.T, path string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		if files[entry.Name()], err = os.ReadFile(filepath.Join(filepath.Dir(path), entry.Name())); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func modeOf(t *testing.T, path string) os.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info.Mode().Perm()
}

func needsUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix file names, modes and links")
	}
}

func TestFilesArePrivate(t *testing.T) {
	needsUnix(t)
	useSecrets(t, "", "")
	path := filepath.Join(t.TempDir(), "new", "folders", "mcpsafe.db")
	wantPrivate := func() {
		t.Helper()
		if err := open(t, path).SetEntitlement(t.Context(), finance); err != nil {
			t.Fatal(err)
		}
		for _, suffix := range []string{"", "-wal", "-shm", ".secret"} {
			if mode := modeOf(t, path+suffix); mode != 0o600 {
				t.Errorf("mcpsafe.db%s has mode %o", suffix, mode)
			}
			if err := os.Chmod(path+suffix, 0o664); err != nil {
				t.Fatal(err)
			}
		}
	}
	wantPrivate()
	wantPrivate() // After the modes were loosened.
	for _, folder := range []string{filepath.Dir(path), filepath.Dir(filepath.Dir(path))} {
		if mode := modeOf(t, folder); mode != 0o700 {
			t.Errorf("%s has mode %o", folder, mode)
		}
	}
}

func TestOddPathsMeanWhatTheySay(t *testing.T) {
	needsUnix(t)
	useSecrets(t, "", "")
	for _, name := range []string{"with space.db", "what?mode=memory", "a#b", "100%", "%41.db", "山田&x=1;'.db", "-"} {
		t.Chdir(t.TempDir())
		path := filepath.Join(name, name)
		store := open(t, path)
		if err := store.SetEntitlement(t.Context(), finance); err != nil {
			t.Fatal(err)
		}
		store.Close()
		if got := slices.Sorted(maps.Keys(filesBeside(t, path))); !slices.Equal(got, []string{name, name + ".secret"}) {
			t.Errorf("%q made the files %q", name, got)
		}
		if got, err := open(t, path).Entitlements(t.Context(), "acme"); err != nil || len(got) != 1 {
			t.Errorf("%q kept %v, %v", name, got, err)
		}
	}
}

func TestWhatIsNotAPathIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, want := range map[string]string{
		"": "not a file's path", ":memory:": "not a file's path", "file:x.db": "not a file's path",
		".": "folder", "new/": "folder", "postgres://ada:hunter2@db.invalid/app": "URL",
	} {
		if text := wantRefusal(t, path, want); strings.Contains(text, "hunter2") {
			t.Errorf("the password is in %q", text)
		}
	}
	if files := filesBeside(t, "x"); len(files) > 0 {
		t.Errorf("%d files were made", len(files))
	}
}

func TestEmptyFileBecomesAStore(t *testing.T) {
	path := newPath(t)
	writeFile(t, path, "")
	if err := open(t, path).SetEntitlement(t.Context(), finance); err != nil {
		t.Error(err)
	}
}

func TestForeignOrNewerFileIsRefusedUntouched(t *testing.T) {
	const foreign, newer = "not an mcpsafe store", "upgrade this program"
	const table, wal = `CREATE TABLE notes (text)`, `PRAGMA journal_mode = WAL`
	const upgrade = `INSERT INTO mcpsafe_migrations (version_id, is_applied) VALUES (99999, TRUE)`
	text := func(content string) func(*testing.T, string) {
		return func(t *testing.T, path string) { writeFile(t, path, content) }
	}
	closed := func(statements ...string) func(*testing.T, string) {
		return func(t *testing.T, path string) { asOutsider(t, path, statements...).Close() }
	}
	// A copy of an open database is what a crash leaves: the last changes are only in the log.
	crashed := func(statements ...string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db := asOutsider(t, path, statements...)
			files := filesBeside(t, path)
			db.Close()
			for name, content := range files {
				writeFile(t, filepath.Join(filepath.Dir(path), name), string(content))
			}
		}
	}
	for name, test := range map[string]struct {
		prepare func(*testing.T, string)
		want    string
	}{
		"one byte":         {text("\n"), foreign},
		"text":             {text(strings.Repeat("version: 1\n", 1000)), foreign},
		"database":         {closed(table), foreign},
		"database in WAL":  {closed(wal, table), foreign},
		"crashed database": {crashed(wal, table), foreign},
		"another's id":     {closed(`PRAGMA application_id = 7`), foreign},
		"newer":            {closed(upgrade), newer},
		"newer, crashed":   {crashed(upgrade), newer},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			if test.want == newer {
				open(t, path).Close()
			}
			test.prepare(t, path)
			if err := os.Chmod(path, 0o644); err != nil {
				t.Fatal(err)
			}
			before, mode := filesBeside(t, path), modeOf(t, path)
			wantRefusal(t, path, test.want)
			after := filesBeside(t, path)
			if _, ok := before["mcpsafe.db-shm"]; ok { // Only an index, which any reader rebuilds.
				after["mcpsafe.db-shm"] = before["mcpsafe.db-shm"]
			}
			if !maps.EqualFunc(before, after, bytes.Equal) || modeOf(t, path) != mode {
				t.Errorf("the files changed; now there are %q", slices.Sorted(maps.Keys(after)))
			}
		})
	}
}

func TestBackupOfARunningStoreOpensWithItsSecret(t *testing.T) {
	useSecrets(t, "", "")
	path, backup := newPath(t), newPath(t)
	store := open(t, path)
	if err := store.SetEntitlement(t.Context(), finance); err != nil {
		t.Fatal(err)
	}
	if _, err := asOutsider(t, path).Exec(`VACUUM INTO $1`, backup); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, backup, "restore the file")
	writeFile(t, backup+".secret", string(store.Secrets()[0]))
	if got, err := open(t, backup).Entitlements(t.Context(), "acme"); err != nil || len(got) != 1 {
		t.Errorf("the backup holds %v, %v", got, err)
	}
}
