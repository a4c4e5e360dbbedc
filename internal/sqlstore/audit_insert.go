package sqlstore

import (
	"context"
	"database/sql"
	"math/bits"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/mcpsafe/mcpsafe/audit"
)

// auditGroupRows is how many rows share a statement, and so a round trip.
const auditGroupRows = 256

const insertAuditValues = `INSERT INTO audit_entries (` + auditColumns + `) VALUES `

var insertAuditRow = insertAuditValues + "(?" + strings.Repeat(",?", auditColumnCount-1) + ")" //nolint:gosec // Only placeholders are added.

func (s *Store) insertAudit(ctx context.Context, tx *sql.Tx, rows []audit.Row) error {
	if s.dialect.Goose == goose.DialectSQLite3 {
		return insertAuditSingly(ctx, tx, rows)
	}
	return insertAuditGrouped(ctx, tx, rows)
}

// insertAuditSingly suits SQLite, which has no round trips, keeps a journal for
// a statement of several rows, and looks up $1 as a name.
func insertAuditSingly(ctx context.Context, tx *sql.Tx, rows []audit.Row) error {
	insert, err := tx.PrepareContext(ctx, insertAuditRow)
	if err != nil {
		return err
	}
	defer insert.Close()
	// The driver watches a context with a goroutine for each row. The transaction still ends with it.
	ctx = context.WithoutCancel(ctx)
	var values auditValues
	for i := range rows {
		values.set(&rows[i])
		if _, err := insert.ExecContext(ctx, values[:]...); err != nil {
			return err
		}
	}
	return nil
}

func insertAuditGrouped(ctx context.Context, tx *sql.Tx, rows []audit.Row) error {
	var values auditValues
	for len(rows) > 0 {
		// Only powers of two, since each size is a statement that every connection keeps prepared.
		group := rows[:min(auditGroupRows, 1<<(bits.Len(uint(len(rows)))-1))]
		rows = rows[len(group):]
		args := make([]any, 0, len(group)*auditColumnCount)
		tuples := make([]string, len(group))
		for i := range group {
			var places [auditColumnCount]string
			for column := range places {
				places[column] = "$" + strconv.Itoa(len(args)+column+1)
			}
			tuples[i] = "(" + strings.Join(places[:], ",") + ")"
			values.set(&group[i])
			args = append(args, values[:]...)
		}
		statement := insertAuditValues + strings.Join(tuples, ",") //nolint:gosec // The tuples hold only placeholders.
		if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
			return err
		}
	}
	return nil
}

// auditValues are a row's values in the order of the columns.
type auditValues [auditColumnCount]any

func (v *auditValues) set(row *audit.Row) {
	v[0], v[1], v[2], v[3] = row.Seq, row.Time.UnixMicro(), row.Count, row.DurationMs
	column := 4
	for _, text := range auditTexts(&row.Entry) {
		// Most of a row repeats the one before, whose values are boxed already.
		if v[column] != *text {
			v[column] = *text
		}
		column++
	}
	proof := row.Proof
	if proof == nil {
		proof = []byte{}
	}
	v[column], v[column+1], v[column+2] = string(row.Arguments), string(row.Result), proof
}
