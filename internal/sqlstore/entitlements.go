package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/mcpsafe/mcpsafe/entitle"
)

const (
	selectEntitlements = `SELECT tenant, module, enabled, expires_at FROM entitlements `

	maxEntitlements     = 1_000_000
	maxEntitlementBytes = 1 << 10
)

// Entitlements returns a tenant's entitlements, ended ones too, in order of tenant
// and module. An empty tenant means every tenant. More than a million is an error.
func (s *Store) Entitlements(ctx context.Context, tenant string) ([]entitle.Entitlement, error) {
	query, args := selectEntitlements+`ORDER BY tenant, module LIMIT $1`, []any{maxEntitlements + 1}
	if tenant != "" {
		query, args = selectEntitlements+`WHERE tenant = $2 ORDER BY module LIMIT $1`, append(args, tenant)
	}
	all, err := queryAll(ctx, s, scanEntitlement, query, args...)
	if len(all) > maxEntitlements {
		return nil, fmt.Errorf("there are more than %d entitlements: ask for one tenant's", maxEntitlements)
	}
	return all, err
}

// SetEntitlement adds e, or replaces the one with its tenant and module.
// Those two may take 1 KiB together.
func (s *Store) SetEntitlement(ctx context.Context, e entitle.Entitlement) error {
	if e.Tenant == "" || e.Module == "" {
		return errors.New("an entitlement needs a tenant and a module")
	}
	if len(e.Tenant)+len(e.Module) > maxEntitlementBytes {
		return fmt.Errorf("an entitlement's tenant and module take more than %d bytes: use shorter names", maxEntitlementBytes)
	}
	_, err := s.exec(ctx, `
		INSERT INTO entitlements (tenant, module, enabled, expires_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, module) DO UPDATE SET enabled = excluded.enabled, expires_at = excluded.expires_at`,
		e.Tenant, e.Module, e.Enabled, toMicros(e.Expires))
	return err
}

func scanEntitlement(row scanner) (e entitle.Entitlement, err error) {
	var expires sql.NullInt64
	err = row.Scan(&e.Tenant, &e.Module, &e.Enabled, &expires)
	e.Expires = fromMicros(expires)
	return e, err
}
