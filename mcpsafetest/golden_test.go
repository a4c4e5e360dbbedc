package mcpsafetest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/mcpsafetest"
)

// Users commit these files, so this one's format must not change.
const notesTable = "testdata/notes.md"

func TestGoldenKeepsItsFormat(t *testing.T) {
	mcpsafetest.Golden(t, notes().protect(t), notesTable)
}

func TestGoldenShowsEachWideningOnOneLine(t *testing.T) {
	t.Setenv("MCPSAFETEST_UPDATE", "")
	for _, change := range [][2]string{
		{"deleteNote:   {gate: approve}", "deleteNote: {gate: allow}"},
		{"deleteNote:   {gate: approve}", "deleteNote: {gate: approve, permission: read}"},
		{"sensitive: [reference], ", ""},
		{"limit: 3/h", "limit: 3/s"},
		{"per: tenant", "per: key"},
		{"getInvoices:  {module: finance, ", "getInvoices: {"},
		{"exclusiveMaximum: 500", "exclusiveMaximum: 5000"},
		{"enum: [GBP]", "enum: [GBP, USD]"},
		{`"copyNote*":  {scope: {project: toProjectId}}`, ""},
		{", inject: {userId: user}", ""},
		{"runQuery:     {class: read}", "runQuery: {class: read, scope: any}"},
		{`"notes:index"`, "read"},
		{"\ntools:", "\nflood: none\ntools:"},
	} {
		s := notes()
		s.policy = strings.Replace(s.policy, change[0], change[1], 1)
		guard := s.protect(t)
		said := spyOn(t, func(t testing.TB) { mcpsafetest.Golden(t, guard, notesTable) }).said()
		if strings.Count(said, "\n+") != 2 || strings.Count(said, "\n-") != 2 { // One of each is the diff's heading.
			t.Errorf("%q: want one changed line, got:\n%s", change, said)
		}
	}

	s := notes()
	s.tools = append(s.tools, tool("getAVeryLongNameThatNoOtherToolComesNearTo|\x1b[2J", ""))
	s.config = func(cfg *mcpsafe.Config) { cfg.UnsafeShadow = true }
	guard := s.protect(t)
	said := spyOn(t, func(t testing.TB) { mcpsafetest.Golden(t, guard, notesTable) }).said()
	if wantText(t, said, `NearTo\|`, "+Shadow mode"); strings.Count(said, "\n-") != 1 || strings.Contains(said, "\x1b") {
		t.Errorf("a new tool should only add its line, as plain text:\n%q", said)
	}
}

func TestGoldenWritesOnlyWhenTold(t *testing.T) {
	guard, path := notes().protect(t), filepath.Join(t.TempDir(), "testdata", "access.md")
	t.Setenv("MCPSAFETEST_UPDATE", "0")
	wantOneFailure(t, func(t testing.TB) { mcpsafetest.Golden(t, guard, path) }, "MCPSAFETEST_UPDATE=1")
	if _, err := os.Stat(path); err == nil {
		t.Fatal("the file was written")
	}
	t.Setenv("MCPSAFETEST_UPDATE", "1")
	mcpsafetest.Golden(t, guard, path)
	written, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}

	t.Setenv("MCPSAFETEST_UPDATE", "")
	if err := os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(written), "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	mcpsafetest.Golden(t, guard, path)
}
