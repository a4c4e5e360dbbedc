// Package shard spreads a map over several locks, so that callers with
// different keys seldom wait for each other.
package shard

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"
)

// Count is the number of parts in a [Map].
const Count = 64

var seed = maphash.MakeSeed()

// A Map is a set of locked maps. Its zero value is ready to use.
type Map[K comparable, V any] [Count]Part[K, V]

// A Part is one locked map. Hold the lock to use Items or Put.
type Part[K comparable, V any] struct {
	sync.Mutex
	Items map[K]V

	sweptAt   time.Time
	sweptSize int
}

// Index returns the number of the part that holds key.
func Index[K comparable](key K) int { return int(maphash.Comparable(seed, key) % Count) }

// Lock locks and returns the part that holds key.
func (m *Map[K, V]) Lock(key K) *Part[K, V] {
	part := &m[Index(key)]
	part.Lock()
	return part
}

// Put stores a value.
func (p *Part[K, V]) Put(key K, value V) {
	if p.Items == nil {
		p.Items = map[K]V{}
	}
	p.Items[key] = value
}

// Sweep removes the values that are spent, if the part has doubled or a second
// has passed since it last did. That keeps its cost per insertion small.
func (p *Part[K, V]) Sweep(now time.Time, spent func(V) bool) {
	if len(p.Items) <= 2*p.sweptSize && now.Sub(p.sweptAt) < time.Second {
		return
	}
	before := len(p.Items)
	maps.DeleteFunc(p.Items, func(_ K, value V) bool { return spent(value) })
	if len(p.Items) < before/4 {
		// A Go map keeps its memory when it empties.
		kept := make(map[K]V, len(p.Items))
		maps.Copy(kept, p.Items)
		p.Items = kept
	}
	p.sweptAt, p.sweptSize = now, len(p.Items)
}
