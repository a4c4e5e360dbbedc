// Package cache remembers answers for a short time, in bounded memory, and
// lets callers who ask the same question at once share one look-up.
package cache

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mcpsafe/mcpsafe/internal/shard"
)

const (
	// Fresh is how long the guard trusts what it read from a store. With the
	// polling of open streams on top, a change takes effect within a second.
	Fresh = 500 * time.Millisecond

	// loadTimeout is what the guard gives a sign-in or a call's checks, so that caching one does not shorten it.
	loadTimeout = 10 * time.Second
	maxPerPart  = 131_072 / shard.Count
)

// A Cache holds up to 131,072 answers. Errors are not kept.
type Cache[K comparable, V any] struct {
	ttl     time.Duration
	entries shard.Map[K, *entry[V]]
}

type entry[V any] struct {
	// asked is when the look-up began, so that a slow answer is not trusted for longer.
	asked time.Time
	ready atomic.Bool
	done  chan struct{}
	value V
	err   error
}

// New returns a cache whose answers last for ttl.
func New[K comparable, V any](ttl time.Duration) *Cache[K, V] { return &Cache[K, V]{ttl: ttl} }

// Get returns the answer for key, from load if no fresh one is known or on its way.
// Load has ten seconds, whether or not the caller that started it waits.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	part := c.entries.Lock(key)
	e := part.Items[key]
	if e == nil || c.spent(e, time.Since(e.asked)) {
		now := time.Now()
		e = &entry[V]{asked: now, done: make(chan struct{})}
		part.Sweep(now, func(old *entry[V]) bool { return c.spent(old, now.Sub(old.asked)) })
		if len(part.Items) < maxPerPart {
			part.Put(key, e)
		}
		go c.fill(ctx, key, e, load)
	}
	part.Unlock()

	if !e.ready.Load() {
		select {
		case <-e.done:
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
	return e.value, e.err
}

// Forget drops the answer for key.
func (c *Cache[K, V]) Forget(key K) {
	part := c.entries.Lock(key)
	defer part.Unlock()
	delete(part.Items, key)
}

func (c *Cache[K, V]) spent(e *entry[V], age time.Duration) bool {
	return age >= c.ttl || e.ready.Load() && e.err != nil
}

func (c *Cache[K, V]) fill(ctx context.Context, key K, e *entry[V], load func(context.Context, K) (V, error)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
	defer cancel()
	returned := false
	defer func() {
		if !returned {
			e.err = fmt.Errorf("a look-up panicked: %v", recover())
		}
		e.ready.Store(true)
		close(e.done)
	}()
	e.value, e.err = load(ctx, key)
	returned = true
}
