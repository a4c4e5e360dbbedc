package sqlstore

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const secretRandomSize = 32

func readSecretFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading its secret: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 2*maxSecretBytes))
	if err != nil {
		return nil, fmt.Errorf("reading its secret: %w", err)
	}
	secret := bytes.TrimSpace(content)
	if err := checkSecret(string(secret)); err != nil {
		return nil, fmt.Errorf("the secret in %s %w: restore the file from a backup", path, err)
	}
	return secret, nil
}

// createSecretFile makes the file appear whole or not at all. The secret is text,
// so that it can move to the environment.
func createSecretFile(path string) ([]byte, error) {
	random := make([]byte, secretRandomSize)
	rand.Read(random)
	secret := hex.AppendEncode(nil, random)

	draft, err := os.CreateTemp(filepath.Dir(path), ".mcpsafe-secret-*") // Mode 0600.
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintf(draft, "%s\n", secret)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return nil, err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return nil, err
	}
	// The name must outlast a power cut, as the fingerprint will. Not every system can sync a folder.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
	return secret, nil
}
