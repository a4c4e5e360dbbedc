package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mcpsafe/mcpsafe/authn"
)

const (
	keyColumns = `id, hash, tenant, user_id, name, grants, narrowing, enabled, created_at, expires_at, last_used_at`
	selectKeys = `SELECT ` + keyColumns + ` FROM api_keys `

	maxKeyBytes = 64 << 10
)

// AddKey stores a new key of up to 64 KiB. It fails if the id or the hash is taken.
func (s *Store) AddKey(ctx context.Context, key authn.Key) error {
	grants, err := json.Marshal(key.Grants)
	if err != nil {
		return err
	}
	narrowing, err := json.Marshal(key.Only)
	if err != nil {
		return err
	}
	if key.ID == "" || key.Tenant == "" || key.User == "" {
		return errors.New("a key needs an id, a tenant and a user")
	}
	if len(key.ID)+len(key.Tenant)+len(key.User)+len(key.Name)+len(grants)+len(narrowing) > maxKeyBytes {
		return fmt.Errorf("the key's names and grants take more than %d KiB: put its permissions in a role", maxKeyBytes>>10)
	}
	added, err := s.exec(ctx,
		`INSERT INTO api_keys (`+keyColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING`,
		key.ID, key.Hash[:], key.Tenant, key.User, key.Name, string(grants), string(narrowing),
		key.Enabled, toMicros(key.Created), toMicros(key.Expires), toMicros(key.LastUsed))
	if err == nil && added == 0 {
		return fmt.Errorf("the id or the hash of key %q is taken: create another", key.ID)
	}
	return err
}

// KeyByHash returns the key with the given SHA-256, or [authn.ErrNoKey].
func (s *Store) KeyByHash(ctx context.Context, hash [sha256.Size]byte) (authn.Key, error) {
	return queryOne(ctx, s, scanKey, selectKeys+`WHERE hash = $1`, hash[:])
}

// KeyByID returns the key with the given id, or [authn.ErrNoKey].
func (s *Store) KeyByID(ctx context.Context, id string) (authn.Key, error) {
	return queryOne(ctx, s, scanKey, selectKeys+`WHERE id = $1`, id)
}

// Keys returns up to limit of a tenant's keys whose ids follow after, in order
// of id. An empty tenant means every tenant.
func (s *Store) Keys(ctx context.Context, tenant, after string, limit int) ([]authn.Key, error) {
	limit = max(limit, 0) // To SQLite a negative limit is none.
	if tenant == "" {
		return queryAll(ctx, s, scanKey, selectKeys+`WHERE id > $1 ORDER BY id LIMIT $2`, after, limit)
	}
	return queryAll(ctx, s, scanKey, selectKeys+`WHERE tenant = $1 AND id > $2 ORDER BY id LIMIT $3`, tenant, after, limit)
}

// RevokeKey disables a key for good, or returns [authn.ErrNoKey]. It may be repeated.
func (s *Store) RevokeKey(ctx context.Context, id string) error {
	return s.changeKey(ctx, `UPDATE api_keys SET enabled = FALSE WHERE id = $1`, id)
}

// TouchKey sets a key's LastUsed, or returns [authn.ErrNoKey].
func (s *Store) TouchKey(ctx context.Context, id string, at time.Time) error {
	return s.changeKey(ctx, `UPDATE api_keys SET last_used_at = $1 WHERE id = $2`, toMicros(at), id)
}

func (s *Store) changeKey(ctx context.Context, statement string, args ...any) error {
	matched, err := s.exec(ctx, statement, args...)
	if err == nil && matched == 0 {
		return authn.ErrNoKey
	}
	return err
}

func scanKey(row scanner) (authn.Key, error) {
	var (
		key                        authn.Key
		hash, grants, narrowing    []byte
		created, expires, lastUsed sql.NullInt64
	)
	err := row.Scan(&key.ID, &hash, &key.Tenant, &key.User, &key.Name, &grants, &narrowing,
		&key.Enabled, &created, &expires, &lastUsed)
	if errors.Is(err, sql.ErrNoRows) {
		return authn.Key{}, authn.ErrNoKey
	}
	if err != nil {
		return authn.Key{}, err
	}
	if err := errors.Join(json.Unmarshal(grants, &key.Grants), json.Unmarshal(narrowing, &key.Only)); err != nil {
		return authn.Key{}, fmt.Errorf("the stored rights of key %q are damaged: restore the store from a backup, or delete that row: %w", key.ID, err)
	}
	copy(key.Hash[:], hash)
	key.Created, key.Expires, key.LastUsed = fromMicros(created), fromMicros(expires), fromMicros(lastUsed)
	return key, nil
}
