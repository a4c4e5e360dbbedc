package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHelpSucceedsAndDoesNothingElse(t *testing.T) {
	h := newHarness(t)
	for want, args := range map[string][]string{
		"modules grant": {"--help"},
		"keys revoke":   {"keys", "-h"},
		"--expires":     {"keys", "create", "--user", "ada", "--role", "viewer", "--help"},
	} {
		if got := h.ok(args...); !strings.Contains(got.stdout, want) || got.stderr != "" {
			t.Errorf("%q printed %+v, want help with %q", args, got, want)
		}
	}
	h.wantNoStore()
}

func TestWrongCallsExitWithTwo(t *testing.T) {
	h := newHarness(t)
	h.fails(exitUsage, "mcpsafe --help")
	h.fails(exitUsage, `did you mean "keys"`, "kyes")
	h.fails(exitUsage, "mcpsafe keys list --help", "keys", "list", "--colour")
	h.fails(exitUsage, "--store is empty", "keys", "list", "--store", "")
	h.fails(exitUsage, "argument 4 is not UTF-8", "keys", "create", "--user", "a\xff", "--role", "viewer")
	h.fails(exitUsage, "--as", "modules", "grant", "finance", "--tenant", "acme", "--as", " ")
	h.wantNoStore()
}

func TestStoreComesFromFlagThenEnvironmentThenDefault(t *testing.T) {
	h := newHarness(t)
	t.Chdir(t.TempDir())
	h.ok("--store", "before.db", "modules", "grant", "before", "--tenant", "acme")
	h.ok("modules", "grant", "after", "--tenant", "acme", "--store=after.db")
	h.ok("modules", "grant", "environment", "--tenant", "acme")
	t.Setenv("MCPSAFE_STORE", "")
	h.ok("modules", "grant", "empty", "--tenant", "acme")
	os.Unsetenv("MCPSAFE_STORE")
	h.ok("modules", "grant", "unset", "--tenant", "acme")

	for path, want := range map[string]string{"before.db": "before", "after.db": "after", h.path: "environment", "mcpsafe.db": "empty unset"} {
		var got []string
		for _, e := range jsonLines[struct{ Module string }](t, h.ok("modules", "list", "--json", "--store", path).stdout) {
			got = append(got, e.Module)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s holds %q, want %q", path, got, want)
		}
	}
}

func TestReadingAndRevokingCreateNoStore(t *testing.T) {
	h := newHarness(t)
	h.fails(exitFailure, "no store at", "keys", "list")
	h.fails(exitFailure, "no store at", "keys", "revoke", "key_1")
	h.fails(exitFailure, "no store at", "modules", "list", "--store", filepath.Join(h.path, "deeper", "x.db"))
	h.fails(exitFailure, "no store at", "modules", "revoke", "finance", "--tenant", "acme")
	h.wantNoStore()

	if err := os.WriteFile(h.path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	h.fails(exitFailure, "no store at", "keys", "list")
}

func TestStoreURLIsRefusedWithoutItsPassword(t *testing.T) {
	h := newHarness(t)
	for store, code := range map[string]int{
		"mysql://ada:hunter2@db.invalid/app": exitUsage, "host=db.invalid password=hunter2": exitUsage,
		"postgres://ada:hunter2@db.invalid:port/app": exitFailure, "postgresql://ada:hunter2@db.invalid:port/app": exitFailure,
	} {
		got := h.fails(code, "URL", "modules", "grant", "finance", "--tenant", "acme", "--store", store)
		if strings.Contains(got.stderr, "hunter2") {
			t.Errorf("the password is in %q", got.stderr)
		}
	}
}

func TestTextFromUsersStaysText(t *testing.T) {
	const sly = "eve\x1b[2J\u202e\u009b\n\tx"
	h := newHarness(t)
	for _, got := range []outcome{
		h.ok("keys", "create", "--user", sly, "--role", sly, "--tenant", sly, "--name", sly),
		h.ok("modules", "grant", sly, "--tenant", sly),
		h.ok("keys", "list"), h.ok("keys", "list", "--json"), h.ok("modules", "list"),
		h.run(sly), h.run("keys", "list", "--"+sly),
	} {
		if all := got.stdout + got.stderr; strings.ContainsAny(all, "\x1b\u202e\u009b\t") || !strings.Contains(all, `\u202e`) {
			t.Errorf("printed %+q", all)
		}
	}
	if table := h.ok("keys", "list").stdout; strings.Count(table, "\n") != 2 {
		t.Errorf("one key took other than one row:\n%s", table)
	}
	if keys := jsonLines[struct{ User string }](t, h.ok("keys", "list", "--json").stdout); keys[0].User != sly {
		t.Errorf("JSON changed the user to %+q", keys[0].User)
	}
}
