package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	maxConnections = 16
	connectTimeout = 5 * time.Second
)

var errBadURL = errors.New("its URL is not valid, or names a file that cannot be read: write it as " +
	"postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full, with any other @, /, ?, # or % percent-encoded")

func newPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	// With a stray delimiter, part of a password would pass for a host or a database, which errors name.
	at := strings.LastIndexByte(rest, '@')
	if scheme != "postgres" && scheme != "postgresql" || at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, errBadURL
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errBadURL // The driver's error quotes the URL.
	}
	if !strings.Contains(rest, "pool_max_conns=") {
		config.MaxConns = maxConnections
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	return pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
}

// PostgreSQL's error codes.
const (
	codeBadPassword    = "28P01"
	codeNoDatabase     = "3D000"
	codeNoPrivilege    = "42501"
	codeNoTable        = "42P01"
	codeDuplicateTable = "42P07"
	codeReadOnly       = "25006"
	codeDeadlock       = "40P01"
	codeLockTimeout    = "55P03"
)

// codeOf returns the server's error code in err, or "".
func codeOf(err error) string {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok {
		return cause.Code
	}
	return ""
}

// explain adds the fix to the errors that name only a cause.
func explain(err error) error {
	switch codeOf(err) {
	case codeBadPassword:
		return fmt.Errorf("%w: check the user and the password", err)
	case codeNoDatabase:
		return fmt.Errorf("%w: check its name, or create it", err)
	case codeNoPrivilege:
		return fmt.Errorf("%w: sign in as the schema's owner, or have it made with CREATE SCHEMA … AUTHORIZATION", err)
	case codeNoTable:
		return errors.New("there is no store there: check the database and the schema")
	case codeDuplicateTable:
		return fmt.Errorf("%w: give the store a schema of its own", err)
	case codeReadOnly:
		return fmt.Errorf("%w: connect to the primary server", err)
	}
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return fmt.Errorf("%w: check that the server is up and takes this connection", err)
	}
	return err
}
