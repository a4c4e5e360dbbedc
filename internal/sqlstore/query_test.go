package sqlstore

import (
	"context"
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
