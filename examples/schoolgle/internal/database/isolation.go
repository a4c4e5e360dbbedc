package database

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/mcpsafe/mcpsafe/middleware"
)

const schemaVersion = 1

//go:embed isolation.sql
var isolationFaults string

// Check returns an error unless the schema is this release's and would keep schools apart.
func (db *DB) Check(ctx context.Context) error {
	var version int
	if err := db.server.QueryRow(ctx, `SELECT public.schoolgle_schema_version()`).Scan(&version); err != nil {
		return fmt.Errorf("the database has no Schoolgle schema, so run `schoolgle migrate`: %w", err)
	}
	if version != schemaVersion {
		return fmt.Errorf("the database's schema is version %d and this server's is %d: upgrade the server, then run `schoolgle migrate`", version, schemaVersion)
	}
	var faults []string
	var member struct{ school, user *string }
	err := db.AsServer(ctx, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, isolationFaults)
		if faults, err = pgx.CollectRows(rows, pgx.RowTo[string]); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT organization_id, user_id FROM (SELECT) one LEFT JOIN organization_members ON true LIMIT 1`).Scan(&member.school, &member.user)
	})
	if err != nil {
		return fmt.Errorf("checking isolation, for which DATABASE_URL's user must be a member of schoolgle_server: %w", err)
	}

	// The catalogue cannot tell what the function behind the policies does, so it is tried.
	school, user := uuid.NewString(), uuid.NewString()
	if member.school != nil {
		school, user = *member.school, *member.user
	}
	for _, outsider := range []middleware.Principal{
		{}, {Tenant: school, User: uuid.NewString()}, {Tenant: school, Key: uuid.NewString()}, {Tenant: uuid.NewString(), User: user},
	} {
		err := db.Read(ctx, outsider, func(pgx.Tx) error { return nil })
		if err == nil {
			faults = append(faults, "current_organization_id() admits an outsider: restore it from the migrations")
			break
		}
		if !errors.Is(err, ErrOutsider) {
			return fmt.Errorf("checking isolation, for which the migrations must be whole and DATABASE_URL's user a member of schoolgle_caller: %w", err)
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("refusing to start, because schools would not be kept apart:\n  %s", strings.Join(faults, "\n  "))
	}
	return nil
}
