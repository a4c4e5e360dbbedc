package main

import "testing"

func TestModulesAreGrantedRevokedAndListed(t *testing.T) {
	h := newHarness(t)
	h.ok("modules", "grant", "payroll", "--tenant", "acme", "--expires", "12h")
	h.ok("modules", "grant", "payroll", "--tenant", "acme")
	h.ok("modules", "grant", "finance", "--tenant", "acme")
	h.ok("modules", "grant", "finance", "--tenant", "globex", "--expires", "2099-01-31")
	h.ok("modules", "revoke", "finance", "--tenant", "acme")
	h.ok("modules", "revoke", "finance", "--tenant", "acme")
	h.fails(exitFailure, `did you mean "payroll"`, "modules", "revoke", "payrol", "--tenant", "acme")
	h.fails(exitFailure, "never granted", "modules", "revoke", "payroll", "--tenant", "globex")

	const table = `
TENANT  MODULE   STATUS   EXPIRES
acme    finance  revoked  never
acme    payroll  active   never
globex  finance  active   2099-01-31T00:00:00Z
`
	if got := h.ok("modules", "list").stdout; got != table[1:] {
		t.Errorf("got\n%swant%s", got, table)
	}
	const line = `{"tenant":"globex","module":"finance","enabled":true,"expires":"2099-01-31T00:00:00Z"}` + "\n"
	if got := h.ok("modules", "list", "--json", "--tenant", "globex").stdout; got != line {
		t.Errorf("got %swant %s", got, line)
	}
}

func TestWrongModuleCallChangesNothing(t *testing.T) {
	h := newHarness(t)
	for _, verb := range []string{"grant", "revoke"} {
		h.fails(exitUsage, "--tenant", "modules", verb, "finance")
		h.fails(exitUsage, "--tenant is empty", "modules", verb, "finance", "--tenant", "")
		h.fails(exitUsage, "every tenant always has", "modules", verb, "core", "--tenant", "acme")
	}
	h.fails(exitUsage, "not in the future", "modules", "grant", "finance", "--tenant", "acme", "--expires", "2001-01-01")
	h.wantNoStore()
}
