package auditexport

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe/audit"
)

// named yields an entry for each name, and then failure unless it is nil.
func named(failure error, names ...string) iter.Seq2[audit.Entry, error] {
	return func(yield func(audit.Entry, error) bool) {
		for _, name := range names {
			if !yield(audit.Entry{Name: name}, nil) {
				return
			}
		}
		if failure != nil {
			yield(audit.Entry{}, failure)
		}
	}
}

func TestNoCellIsAFormula(t *testing.T) {
	for name, want := range map[string]string{"=1+1": "'=1+1", "a; @b": "a;' @b", "＝1": "'＝1", "get-note": "get-note"} {
		var out strings.Builder
		err := CSV(&out, named(nil, name))
		rows, readErr := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil || readErr != nil || len(rows) != 2 || rows[1][slices.Index(rows[0], "name")] != want {
			t.Errorf("%q gave %q, %v, %v", name, rows, err, readErr)
		}
	}
}

func TestJSONLinesAreExactAndPrintable(t *testing.T) {
	const name = "=a\u202eb"
	var out strings.Builder
	var got audit.Entry
	err := JSONLines(&out, named(nil, name))
	if err != nil || json.Unmarshal([]byte(out.String()), &got) != nil || got.Name != name || strings.Contains(out.String(), "\u202e") {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestErrorsAreReturned(t *testing.T) {
	for format, write := range map[string]func(io.Writer, iter.Seq2[audit.Entry, error]) error{"CSV": CSV, "JSON Lines": JSONLines} {
		var out strings.Builder
		if err := write(&out, named(io.ErrNoProgress, "first")); !errors.Is(err, io.ErrNoProgress) || !strings.Contains(out.String(), "first") {
			t.Errorf("%s of a failing trail gave %q, %v", format, &out, err)
		}
		reader, closed := io.Pipe()
		reader.Close()
		if err := write(closed, named(nil, "first")); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s to a closed pipe gave %v", format, err)
		}
	}
}
