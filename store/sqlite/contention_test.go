package sqlite_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

func TestLockedStoreServesReadsAndLetsWritersGiveUp(t *testing.T) {
	path := newPath(t)
	open(t, path).Close()
	outsider := asOutsider(t, path, `BEGIN IMMEDIATE`)
	store := open(t, path) // A current store opens without the lock.

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	began := time.Now()
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			if err := store.SetEntitlement(ctx, finance); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the write got %v, want its deadline", err)
			}
		})
	}
	if got, err := store.Entitlements(t.Context(), "acme"); err != nil || len(got) != 0 {
		t.Errorf("the read got %v, %v", got, err)
	}
	if writers.Wait(); time.Since(began) > 3*time.Second {
		t.Errorf("the writers took %s to give up", time.Since(began))
	}

	writers.Go(func() {
		if err := store.SetEntitlement(t.Context(), finance); err != nil {
			t.Errorf("once the lock was free: %v", err)
		}
	})
	if _, err := outsider.Exec(`ROLLBACK`); err != nil {
		t.Error(err)
	}
	writers.Wait()
}

func TestCancelledWritesLeaveNoLock(t *testing.T) {
	path := newPath(t)
	store, other := open(t, path), open(t, path)
	for i := range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Microsecond)
		err := store.SetEntitlement(ctx, finance)
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("write %d: %v", i, err)
		}
	}
	for _, s := range []*sqlite.Store{other, store} {
		if err := s.SetEntitlement(t.Context(), finance); err != nil {
			t.Error(err)
		}
	}
}

func TestGoroutinesOpenANewStoreAtOnce(t *testing.T) {
	const openers = 8
	path := newPath(t)
	var group sync.WaitGroup
	for range openers {
		group.Go(func() {
			store, err := sqlite.Open(t.Context(), path)
			if err == nil {
				_, _, err = authn.CreateKey(t.Context(), store, viewer)
				err = errors.Join(err, store.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if keys, err := open(t, path).Keys(t.Context(), "", "", 100); err != nil || len(keys) != openers {
		t.Errorf("there are %d keys (%v), want %d", len(keys), err, openers)
	}
}
