package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const scrubLimit = time.Hour

var errLogInUse = errors.New("the write-ahead log is in use")

// ScrubAudit implements [audit.Archive]. It rebuilds a SQLite database, or PostgreSQL's entries
// and roll-ups, which keeps writers out meanwhile and needs free disk space of twice that size.
func (s *Store) ScrubAudit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, scrubLimit)
	defer cancel()
	if s.dialect.Scrub != nil {
		return s.dialect.Scrub(ctx)
	}

	// secure_delete is not enough: rows that move between pages leave copies behind.
	err := s.dialect.WhileBusy(ctx, func(context.Context) error { // Only the wait for the lock is limited to lockWait.
		_, err := s.write.ExecContext(ctx, `VACUUM`)
		return err
	})
	if err != nil {
		return fmt.Errorf("rebuilding the database: %w", err)
	}

	patient := s.dialect
	patient.Busy = func(err error) bool { return errors.Is(err, errLogInUse) || s.dialect.Busy(err) }
	err = patient.WhileBusy(ctx, func(context.Context) error {
		var blocked, frames, copied int
		err := s.write.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&blocked, &frames, &copied)
		if err == nil && blocked != 0 {
			return errLogInUse
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("emptying the write-ahead log: %w", err)
	}
	return nil
}
