package cache

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersShareALookUpThatOutlivesTheFirstAndAgesFromItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New[string, int64](2 * time.Second)
		var loads atomic.Int64
		load := func(ctx context.Context, _ string) (int64, error) {
			time.Sleep(time.Second)
			return loads.Add(1), ctx.Err()
		}
		want := func(want int64) {
			if got, err := c.Get(t.Context(), "k", load); got != want || err != nil {
				t.Errorf("got %d, %v, want %d", got, err, want)
			}
		}
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := c.Get(gone, "k", load); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { want(1) })
		}
		callers.Wait()
		time.Sleep(time.Second)
		want(2)
		c.Forget("k")
		want(3)
	})
}

func TestAFailedLookUpIsAnErrorAndIsNotKept(t *testing.T) {
	for name, fail := range map[string]func(context.Context){
		"panic": func(context.Context) { panic("oops") },
		"exit":  func(context.Context) { runtime.Goexit() },
		"hang":  func(ctx context.Context) { <-ctx.Done() },
	} {
		synctest.Test(t, func(t *testing.T) {
			c := New[string, string](time.Hour)
			_, failure := c.Get(t.Context(), "k", func(ctx context.Context, _ string) (string, error) {
				fail(ctx)
				return "", ctx.Err()
			})
			got, err := c.Get(t.Context(), "k", func(_ context.Context, key string) (string, error) { return key, nil })
			if failure == nil || got != "k" || err != nil {
				t.Errorf("%s: got %v, then %q, %v", name, failure, got, err)
			}
		})
	}
}

func TestAFullCacheAnswersWithoutGrowing(t *testing.T) {
	c := New[int, int](time.Hour)
	part := c.entries.Lock(-1)
	for i := range maxPerPart {
		part.Put(i, &entry[int]{asked: time.Now()})
	}
	part.Unlock()
	got, err := c.Get(t.Context(), -1, func(context.Context, int) (int, error) { return 7, nil })
	if got != 7 || err != nil || len(part.Items) != maxPerPart {
		t.Errorf("got %d, %v with %d entries", got, err, len(part.Items))
	}
}
