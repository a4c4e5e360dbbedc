package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/mcpsafe/mcpsafe/internal/printable"
)

// alignedRows is how many rows a table holds in memory to line them up.
const alignedRows = 10_000

// notef tells the operator something in one line on stderr, which leaves stdout to results.
func (s *session) notef(format string, args ...any) {
	fmt.Fprintln(s.stderr, printable.Line(fmt.Sprintf(format, args...)))
}

// printJSON writes value to stdout as one line.
func (s *session) printJSON(value any) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = s.stdout.Write(append(printable.JSON(line), '\n'))
	return err
}

// listFlags is embedded in every command that lists.
type listFlags struct {
	JSON bool `help:"Print one JSON object a line."`
}

// A list prints items as an aligned table or, with --json, as one object a line.
type list struct {
	session *session
	flags   listFlags
	table   *tabwriter.Writer
	header  []string
	rows    int
}

func (s *session) newList(flags listFlags, header ...string) *list {
	return &list{session: s, flags: flags, header: header, table: tabwriter.NewWriter(s.stdout, 0, 0, 2, ' ', 0)}
}

// add prints object as JSON, or cells as a row.
func (l *list) add(object any, cells ...string) error {
	if l.flags.JSON {
		return l.session.printJSON(object)
	}
	if l.rows%alignedRows == 0 {
		if err := l.table.Flush(); err != nil {
			return err
		}
		if err := l.writeRow(l.header); err != nil {
			return err
		}
	}
	l.rows++
	return l.writeRow(cells)
}

func (l *list) writeRow(cells []string) error {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(printable.Line(cell), "-")
	}
	_, err := io.WriteString(l.table, strings.Join(shown, "\t")+"\n")
	return err
}

// finish prints the rest of the table, or the note ifEmpty when it has no rows.
func (l *list) finish(ifEmpty string) error {
	if l.rows == 0 && !l.flags.JSON {
		l.session.notef("%s", ifEmpty)
	}
	return l.table.Flush()
}

// showTime is how tables and notes print a time. The zero time is "never".
func showTime(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.UTC().Format(time.RFC3339)
}

// showStatus describes a right that can be revoked and can expire.
func showStatus(enabled bool, expires time.Time) string {
	switch {
	case !enabled:
		return "revoked"
	case !expires.IsZero() && !time.Now().Before(expires):
		return "expired"
	}
	return "active"
}

// logger writes to stderr, which from then on is safe to share between goroutines.
func (s *session) logger() *slog.Logger {
	if _, shared := s.stderr.(*sharedWriter); !shared {
		s.stderr = &sharedWriter{out: s.stderr}
	}
	return slog.New(slog.NewTextHandler(s.stderr, nil))
}

type sharedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *sharedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(p)
}
