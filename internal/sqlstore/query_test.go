package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitForALockIsBounded(t *testing.T) {
	errBusy, errBroken := errors.New("busy"), errors.New("broken")
	dialect := Dialect{Busy: func(err error) bool { return errors.Is(err, errBusy) }}
	for name, test := range map[string]struct {
		busyFor, patience, took time.Duration
		then, want              error
	}{
		"freed":       {busyFor: time.Second, patience: time.Hour, took: time.Second},
		"other error": {patience: time.Hour, then: errBroken, want: errBroken},
		"given up":    {busyFor: time.Minute, patience: time.Second, took: time.Second, want: context.DeadlineExceeded},
		"never freed": {busyFor: time.Minute, patience: time.Hour, took: 10 * time.Second, want: errNoTurn},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), test.patience)
			defer cancel()
			began := time.Now()
			err := dialect.WhileBusy(ctx, func(context.Context) error {
				if time.Since(began) < test.busyFor {
					return errBusy
				}
				return test.then
			})
			if took := time.Since(began); !errors.Is(err, test.want) || took != test.took {
				t.Errorf("%s: got %v after %s, want %v after %s", name, err, took, test.want, test.took)
			}
		})
	}
}

func TestBackEndWithNoSecretFileNeedsTheVariable(t *testing.T) {
	t.Setenv(secretVariable, "")
	t.Setenv(oldSecretsVariable, "")
	if _, err := Open(t.Context(), Config{}); err == nil || !strings.Contains(err.Error(), secretVariable) {
		t.Errorf("got %v, want an error that names %s", err, secretVariable)
	}
}

// lateCancel is a database whose BEGIN takes the lock and then reports a cancellation.
type lateCancel struct {
	driver.Connector
	driver.Conn
	locked bool
}

func (d *lateCancel) Connect(context.Context) (driver.Conn, error) { return d, nil }

func (d *lateCancel) Begin() (driver.Tx, error) {
	d.locked = true
	return nil, context.Canceled
}

func (d *lateCancel) Close() error {
	d.locked = false
	return nil
}

func TestCancelledBeginKeepsNoLock(t *testing.T) {
	database := &lateCancel{}
	s := &Store{write: sql.OpenDB(database), dialect: Dialect{Busy: func(error) bool { return false }}}
	defer s.write.Close()
	if _, err := s.exec(t.Context(), `DELETE FROM entitlements`); !errors.Is(err, context.Canceled) || database.locked {
		t.Errorf("got %v, and locked is %t", err, database.locked)
	}
}
