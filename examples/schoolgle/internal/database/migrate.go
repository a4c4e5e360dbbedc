package database

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Migrate applies the migrations that are missing, each in one transaction, and returns how many.
func (db *DB) Migrate(ctx context.Context) (int, error) {
	// Outside public, Supabase's API does not expose the list of versions.
	if _, err := db.server.Exec(ctx, `CREATE SCHEMA IF NOT EXISTS schoolgle`); err != nil {
		return 0, fmt.Errorf("migrating, which needs the database's owner: %w", err)
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return 0, err
	}
	locker, err := lock.NewPostgresSessionLocker()
	if err != nil {
		return 0, err
	}
	conn := stdlib.OpenDBFromPool(db.server)
	defer conn.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, conn, files,
		goose.WithTableName("schoolgle.migrations"), goose.WithSessionLocker(locker), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return 0, err
	}
	applied, err := provider.Up(ctx)
	if err != nil {
		return 0, fmt.Errorf("migrating, which needs PostgreSQL 15 or later and an owner who can create roles: %w", err)
	}
	return len(applied), nil
}
