package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

const defaultStore = "mcpsafe.db"

// A session is what every command shares: the global flags, the streams and the store.
type session struct {
	globalFlags
	stdin          io.Reader
	stdout, stderr io.Writer

	store *sqlite.Store // nil until a command opens it
}

// openStore is for commands that read or take away: a mistyped path must not
// look like an empty store. The session closes the store.
func (s *session) openStore(ctx context.Context) (*sqlite.Store, error) {
	path, err := s.storePath()
	if err != nil {
		return nil, err
	}
	if s.store == nil && isAbsent(path) {
		return nil, fmt.Errorf("there is no store at %q: check --store or MCPSAFE_STORE, or create one with `mcpsafe keys create`", absolute(path))
	}
	return s.openOrCreateStore(ctx)
}

// openOrCreateStore says so when it creates the store. The session closes it.
func (s *session) openOrCreateStore(ctx context.Context) (*sqlite.Store, error) {
	if s.store != nil {
		return s.store, nil
	}
	path, err := s.storePath()
	if err != nil {
		return nil, err
	}
	isNew := isAbsent(path)
	if s.store, err = sqlite.Open(ctx, path); err == nil && isNew {
		s.notef("Created the store %s.", absolute(path))
	}
	return s.store, err
}

func (s *session) storePath() (string, error) {
	variable, isSet := os.LookupEnv("MCPSAFE_STORE")
	switch {
	case s.Store == "" && isSet && variable == "":
		return defaultStore, nil
	case s.Store == "":
		return "", usagef("--store is empty: give the path of a SQLite file")
	// A URL may hold a password, so neither message repeats it.
	case strings.HasPrefix(s.Store, "postgres://"), strings.HasPrefix(s.Store, "postgresql://"):
		return "", usagef("PostgreSQL stores are not supported: give the path of a SQLite file in --store or MCPSAFE_STORE")
	case strings.Contains(s.Store, "://"):
		return "", usagef("the store is given as a URL: give the path of a SQLite file in --store or MCPSAFE_STORE")
	}
	return s.Store, nil
}

func (s *session) close() error {
	if s.store == nil {
		return nil
	}
	return s.store.Close()
}

func isAbsent(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// absolute shows which folder a relative path was taken from.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}
