package sqlstore

import (
	"bytes"
	"context"
	"crypto/hmac"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpsafe/mcpsafe/internal/derive"
)

const (
	secretVariable     = "MCPSAFE_SECRET"
	oldSecretsVariable = "MCPSAFE_OLD_SECRETS" //nolint:gosec // The variable's name, not its value.

	minSecretLength = 32
	maxSecretBytes  = 1024
	maxOldSecrets   = 16

	selectFingerprint = `SELECT fingerprint FROM secret_fingerprint`
)

// Secrets returns the secrets from which the audit trail's and the approvals'
// keys are derived: the current one, then the old ones.
func (s *Store) Secrets() [][]byte {
	secrets := make([][]byte, len(s.secrets))
	for i, secret := range s.secrets {
		secrets[i] = bytes.Clone(secret)
	}
	return secrets
}

// A secretSource is the secrets that the program gave, or else the environment's, or else a file.
type secretSource struct {
	given, environment [][]byte
	file               string
}

func givenSecrets(secrets [][]byte) (source secretSource, err error) {
	if len(secrets) > 1+maxOldSecrets {
		return source, fmt.Errorf("Options.Secrets has more than %d old secrets: drop the oldest", maxOldSecrets)
	}
	for i, secret := range secrets {
		if err := checkSecret(string(secret)); err != nil {
			return source, fmt.Errorf("Options.Secrets[%d] %w: make one with `openssl rand -hex 32`", i, err)
		}
		source.given = append(source.given, bytes.Clone(secret))
	}
	return source, nil
}

func newSecretSource(given [][]byte, file string) (secretSource, error) {
	if len(given) > 0 {
		return givenSecrets(given)
	}
	source := secretSource{file: file}
	current := strings.TrimSpace(os.Getenv(secretVariable))
	old := strings.TrimSpace(os.Getenv(oldSecretsVariable))
	switch {
	case current == "" && old != "":
		return source, fmt.Errorf("%s is set but %s is not: set it to the current secret", oldSecretsVariable, secretVariable)
	case current == "" && file == "":
		return source, fmt.Errorf("%s is not set: set it to the output of `openssl rand -hex 32`, the same for every process", secretVariable)
	case current == "":
		return source, nil
	}
	if err := checkSecret(current); err != nil {
		return source, fmt.Errorf("%s %w: make one with `openssl rand -hex 32`", secretVariable, err)
	}
	source.environment = [][]byte{[]byte(current)}
	for secret := range strings.SplitSeq(old, ",") {
		if secret = strings.TrimSpace(secret); secret == "" {
			continue
		}
		if len(source.environment) > maxOldSecrets {
			return source, fmt.Errorf("%s lists more than %d secrets: drop the oldest", oldSecretsVariable, maxOldSecrets)
		}
		if err := checkSecret(secret); err != nil {
			return source, fmt.Errorf("secret %d of %s %w: check that it was copied whole", len(source.environment), oldSecretsVariable, err)
		}
		source.environment = append(source.environment, []byte(secret))
	}
	return source, nil
}

func checkSecret(secret string) error {
	switch {
	case utf8.RuneCountInString(secret) < minSecretLength:
		return fmt.Errorf("is shorter than %d characters", minSecretLength)
	case len(secret) > maxSecretBytes:
		return fmt.Errorf("is longer than %d bytes", maxSecretBytes)
	case strings.Contains(secret, ","):
		return fmt.Errorf("has a comma, so it could never be listed in %s", oldSecretsVariable)
	}
	return nil
}

// load returns no secrets and no error if the file is needed and does not exist.
func (s secretSource) load() ([][]byte, error) {
	if s.given != nil {
		return s.given, nil
	}
	if s.environment != nil {
		return s.environment, nil
	}
	secret, err := readSecretFile(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return [][]byte{secret}, nil
}

// mismatch explains why the loaded secrets do not open the store.
func (s secretSource) mismatch(loaded [][]byte) error {
	switch {
	case s.given != nil:
		return errors.New("its secret is not in Options.Secrets: use the same one as the store's other processes or, to rotate, list the previous one after the new one")
	case loaded == nil:
		return fmt.Errorf("it has a secret, but %s is not set and %s does not exist: set the variable as for the store's other processes, or restore the file", secretVariable, s.file)
	case s.environment == nil:
		return fmt.Errorf("its secret is not the one in %s: set %s as for the store's other processes, or restore the file that belongs to it", s.file, secretVariable)
	}
	advice := fmt.Sprintf("use the same one as the store's other processes or, to rotate, list the previous one in %s", oldSecretsVariable)
	if _, err := os.Stat(s.file); err == nil {
		advice += fmt.Sprintf(" (with %s unset, the one in %s is used)", secretVariable, s.file)
	}
	return fmt.Errorf("its secret is not the one in %s: %s", secretVariable, advice)
}

// agreeOnSecrets returns the source's secrets if one of them is the store's,
// and makes the first of them the store's. A new store takes any.
func (s *Store) agreeOnSecrets(ctx context.Context, source secretSource) ([][]byte, error) {
	secrets, err := source.load()
	if err != nil {
		return nil, err
	}
	// The usual case needs no lock.
	stored, err := queryOne(ctx, s, scanValue[[]byte], selectFingerprint)
	if err == nil && secrets != nil && hmac.Equal(stored, fingerprint(secrets[0])) {
		return secrets, nil
	}
	err = s.updateLocked(ctx, "secret", func(ctx context.Context, tx *sql.Tx) (err error) {
		secrets, err = claimSecrets(ctx, tx, source)
		return err
	})
	return secrets, err
}

// claimSecrets runs under a lock, which also keeps two processes from each creating the file.
func claimSecrets(ctx context.Context, tx *sql.Tx, source secretSource) ([][]byte, error) {
	stored, err := scanValue[[]byte](tx.QueryRowContext(ctx, selectFingerprint))
	isNew := errors.Is(err, sql.ErrNoRows)
	if err != nil && !isNew {
		return nil, fmt.Errorf("reading the secret's fingerprint: %w", err)
	}
	secrets, err := source.load()
	if err != nil {
		return nil, err
	}
	isStored := func(secret []byte) bool { return hmac.Equal(stored, fingerprint(secret)) }
	if !isNew && !slices.ContainsFunc(secrets, isStored) {
		return nil, source.mismatch(secrets)
	}
	if secrets == nil {
		secret, err := createSecretFile(source.file)
		if err != nil {
			return nil, fmt.Errorf("creating its secret (or set %s instead): %w", secretVariable, err)
		}
		secrets = [][]byte{secret}
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO secret_fingerprint (id, fingerprint) VALUES (1, $1)
		ON CONFLICT (id) DO UPDATE SET fingerprint = $1`, fingerprint(secrets[0]))
	if err != nil {
		return nil, fmt.Errorf("storing the secret's fingerprint: %w", err)
	}
	return secrets, nil
}

func fingerprint(secret []byte) []byte { return derive.Key(secret, "fingerprint") }
