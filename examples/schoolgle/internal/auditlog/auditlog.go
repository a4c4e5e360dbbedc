// Package auditlog keeps the guard's audit trail in tool_audit_logs and access_logs.
package auditlog

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/database"
	"github.com/mcpsafe/mcpsafe/middleware"
)

//go:embed record_call.sql
var recordCall string

// Handler returns the record that calls depend on: while it fails, the guard refuses them.
func Handler(db *database.DB) slog.Handler { return handler{db} }

type handler struct{ db *database.DB }

func (handler) Enabled(context.Context, slog.Level) bool { return true }
func (h handler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h handler) WithGroup(string) slog.Handler          { return h }

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	e, err := entryOf(record)
	if err != nil {
		return err
	}
	write := func(tx pgx.Tx) error { return store(ctx, tx, e) }
	err = h.db.AsServer(ctx, write)
	// Some valid JSON is not valid jsonb, such as \u0000 or 1e999999. It must not stop the trail.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, "22") {
		e.Arguments, e.Result = asText(e.Arguments), asText(e.Result)
		err = h.db.AsServer(ctx, write)
	}
	return err
}

type entry struct {
	audit.Entry
	subject *string // the id of the person whom a call is about
}

func entryOf(record slog.Record) (e entry, err error) {
	fields := map[string]any{"time": record.Time}
	record.Attrs(func(a slog.Attr) bool {
		fields[a.Key] = a.Value.Any()
		return true
	})
	text, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(text, &e.Entry)
	}
	e.subject = database.ID(cmp.Or(e.argument("subjectId"), e.argument("pupilId")))
	return e, err
}

func (e entry) argument(name string) (value string) {
	var arguments map[string]json.RawMessage
	if json.Unmarshal(e.Arguments, &arguments) == nil {
		_ = json.Unmarshal(arguments[name], &value) // A refused call's may be anything.
	}
	return value
}

func asText(document json.RawMessage) json.RawMessage {
	if document == nil {
		return nil
	}
	text, _ := json.Marshal(string(document)) // Any string can be encoded.
	return text
}

func store(ctx context.Context, tx pgx.Tx, e entry) error {
	for _, row := range rowsFor(e) {
		written, err := tx.Exec(ctx, recordCall, row)
		if err != nil {
			return err
		}
		if written.RowsAffected() > 0 && e.Method != "operator" {
			return nil
		}
	}
	// A call with no school is kept without its arguments, which no erasure could reach.
	details := map[string]any{"transport": e.Transport, "error": e.Error, "count": max(e.Count, 1)}
	if e.Method == "operator" {
		details["action"], details["approvalId"] = e.Arguments, e.ApprovalID
	}
	_, err := tx.Exec(ctx, `
		INSERT INTO access_logs (recorded_at, organization_id, user_id, api_key_id, event, outcome, error_code, details, ip_address)
		VALUES ($1, (SELECT id FROM organizations WHERE id = $2), $3, $4, $5, $6, nullif($7, ''), $8, nullif($9, ''))`,
		e.Time, database.ID(e.Tenant), database.ID(e.User), database.ID(e.Key),
		strings.TrimSpace(e.Method+" "+e.Name), e.Outcome, e.Code, details, e.Remote)
	return err
}

// Prune deletes the rows of all schools from before a time, and returns how many.
func Prune(ctx context.Context, db *database.DB, before time.Time) (deleted int64, err error) {
	const step = 10_000
	for _, statement := range []string{
		`DELETE FROM tool_audit_logs WHERE id IN (SELECT id FROM tool_audit_logs WHERE request_timestamp < $1 LIMIT $2)`,
		`DELETE FROM access_logs WHERE id IN (SELECT id FROM access_logs WHERE recorded_at < $1 LIMIT $2)`,
	} {
		for more := true; more; {
			var done pgconn.CommandTag
			err := db.AsServer(ctx, func(tx pgx.Tx) (err error) {
				done, err = tx.Exec(ctx, statement, before, step)
				return err
			})
			if err != nil {
				return deleted, err
			}
			deleted, more = deleted+done.RowsAffected(), done.RowsAffected() == step
		}
	}
	return deleted, nil
}

var statuses = map[middleware.Outcome]string{
	middleware.OutcomeStarted: "started", middleware.OutcomeSuccess: "success", middleware.OutcomeError: "error",
	middleware.OutcomeDenied: "blocked", middleware.OutcomePending: "pending_approval",
}
