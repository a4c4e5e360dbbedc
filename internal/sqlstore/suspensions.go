package sqlstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/mcpsafe/mcpsafe/suspend"
)

const (
	// Every guard reads them all twice a second.
	maxSuspensions     = 10_000
	maxSuspensionBytes = 2 << 10
)

// Suspensions implements [suspend.Store].
func (s *Store) Suspensions(ctx context.Context) ([]suspend.Suspension, error) {
	return queryAll(ctx, s, scanSuspension, `
		SELECT tenant, user_id, key_id, tool, made_by, by_tenant, reason, created_at FROM suspensions
		ORDER BY created_at, tenant, user_id, key_id, tool`)
}

// AddSuspension implements [suspend.Store]. There can be 10,000, and one of everything besides.
func (s *Store) AddSuspension(ctx context.Context, added suspend.Suspension) error {
	if err := added.Valid(); err != nil {
		return err
	}
	if len(added.Tenant)+len(added.User)+len(added.Key)+len(added.Tool)+len(added.By) > maxSuspensionBytes {
		return fmt.Errorf("a suspension's names take more than %d bytes: use shorter ones", maxSuspensionBytes)
	}
	return s.update(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if !added.All { // Stopping everything is not counted, and waits for nobody.
			if err := s.lock(ctx, tx, "suspensions"); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, `
			INSERT INTO suspensions AS s (tenant, user_id, key_id, tool, made_by, by_tenant, reason, created_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
			ON CONFLICT (tenant, user_id, key_id, tool) DO UPDATE SET by_tenant = FALSE, made_by = excluded.made_by, reason = excluded.reason
			WHERE s.by_tenant AND NOT excluded.by_tenant`,
			added.Tenant, added.User, added.Key, added.Tool, added.By, added.ByTenant, added.Reason, toMicros(added.Created))
		if err != nil || added.All {
			return err
		}
		count, err := scanValue[int](tx.QueryRowContext(ctx, `SELECT COUNT(*) FROM suspensions`))
		if err == nil && count > maxSuspensions {
			return fmt.Errorf("there are %d suspensions already: resume some, or revoke their keys instead", maxSuspensions)
		}
		return err
	})
}

// RemoveSuspension implements [suspend.Store].
func (s *Store) RemoveSuspension(ctx context.Context, target suspend.Target) error {
	if err := target.Valid(); err != nil {
		return err
	}
	matched, err := s.exec(ctx, `DELETE FROM suspensions WHERE tenant = $1 AND user_id = $2 AND key_id = $3 AND tool = $4`,
		target.Tenant, target.User, target.Key, target.Tool)
	if err == nil && matched == 0 {
		return suspend.ErrNotSuspended
	}
	return err
}

func scanSuspension(row scanner) (s suspend.Suspension, err error) {
	var created sql.NullInt64
	err = row.Scan(&s.Tenant, &s.User, &s.Key, &s.Tool, &s.By, &s.ByTenant, &s.Reason, &created)
	s.All, s.Created = s.Target == suspend.Target{}, fromMicros(created)
	return s, err
}
