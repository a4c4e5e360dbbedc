// Package tally caps how many of something are in use at once, per owner and in all.
package tally

import (
	"errors"
	"sync/atomic"

	"github.com/mcpsafe/mcpsafe/internal/shard"
)

// The reasons why Acquire fails.
var (
	ErrOwnerFull = errors.New("the owner's share is in use")
	ErrFull      = errors.New("all are in use")
)

// A Tally counts what each owner holds. Its zero value is ready to use.
type Tally[K comparable] struct {
	total  atomic.Int64
	owners shard.Map[K, int]
}

// Acquire takes one for owner. After a nil error, call Release once.
func (t *Tally[K]) Acquire(owner K, perOwner, total int) error {
	part := t.owners.Lock(owner)
	defer part.Unlock()
	held := part.Items[owner]
	if held >= perOwner {
		return ErrOwnerFull
	}
	if t.total.Add(1) > int64(total) {
		t.total.Add(-1)
		return ErrFull
	}
	part.Put(owner, held+1)
	return nil
}

// Release gives one back.
func (t *Tally[K]) Release(owner K) {
	part := t.owners.Lock(owner)
	defer part.Unlock()
	t.total.Add(-1)
	if part.Items[owner]--; part.Items[owner] == 0 {
		delete(part.Items, owner)
	}
}
