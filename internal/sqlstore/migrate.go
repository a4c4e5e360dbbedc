package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/database"
)

// VersionTable lists the migrations that have been applied.
const VersionTable = "mcpsafe_migrations"

const migrationLimit = 10 * time.Minute

//go:embed migrations
var migrations embed.FS

// CheckVersion refuses a schema that is newer than this program's. It only reads.
func (d Dialect) CheckVersion(ctx context.Context, db *sql.DB) error {
	s := &Store{read: db, write: db, dialect: d}
	_, latest, err := s.migrator()
	if err != nil {
		return err
	}
	version, err := s.version(ctx)
	if err != nil {
		return err
	}
	return refuseNewer(version, latest)
}

func refuseNewer(version, latest int64) error {
	if version > latest {
		return fmt.Errorf("it was written by a newer mcpsafe (its schema is version %d, and this program knows up to %d): upgrade this program", version, latest)
	}
	return nil
}

func (s *Store) version(ctx context.Context) (int64, error) {
	return queryOne(ctx, s, scanValue[int64], `SELECT MAX(version_id) FROM `+VersionTable)
}

func (s *Store) migrator() (provider *goose.Provider, latest int64, err error) {
	folder, err := fs.Sub(migrations, "migrations/"+s.dialect.Name)
	var versions database.Store
	if err == nil {
		versions, err = database.NewStore(s.dialect.Goose, VersionTable)
	}
	if err == nil {
		provider, err = goose.NewProvider(goose.DialectCustom, s.write, folder,
			goose.WithStore(setUpVersions{versions}), goose.WithDisableGlobalRegistry(true))
	}
	if err != nil {
		return nil, 0, fmt.Errorf("loading migrations: %w", err)
	}
	sources := provider.ListSources()
	return provider, sources[len(sources)-1].Version, nil
}

// setUpVersions keeps goose from looking for its table, which Setup has made, along the search path.
type setUpVersions struct{ database.Store }

func (setUpVersions) TableExists(context.Context, database.DBTxConn) (bool, error) { return true, nil }

// migrate takes no lock when the schema is current, and none of its own otherwise:
// a migration commits together with its unique version, so a racing one rolls back.
func (s *Store) migrate(ctx context.Context, mustExist bool) error {
	ctx, cancel := context.WithTimeout(ctx, migrationLimit)
	defer cancel()
	provider, latest, err := s.migrator()
	if err != nil {
		return err
	}
	version, err := s.version(ctx)
	if err != nil && mustExist {
		return err
	}
	if err != nil { // A new store has no table to read. Any other fault will show again.
		if version, err = s.setUp(ctx); err != nil {
			return fmt.Errorf("setting up the schema: %w", err)
		}
	}
	for version < latest {
		failure := s.dialect.WhileBusy(ctx, func(context.Context) error {
			_, err := provider.Up(ctx) // Only the wait for the lock is limited to lockWait.
			return err
		})
		before := version
		if version, err = s.version(ctx); err != nil {
			return fmt.Errorf("reading the schema's version: %w", err)
		}
		if failure != nil && version == before {
			return fmt.Errorf("upgrading the schema from version %d: %w", version, failure)
		}
	}
	return refuseNewer(version, latest)
}

func (s *Store) setUp(ctx context.Context) (version int64, err error) {
	err = s.updateLocked(ctx, "setup", func(ctx context.Context, tx *sql.Tx) error {
		for _, statement := range s.dialect.Setup {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return s.version(ctx)
}
