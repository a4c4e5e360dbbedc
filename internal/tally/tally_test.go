package tally

import (
	"errors"
	"testing"

	"github.com/mcpsafe/mcpsafe/internal/shard"
)

func TestCapsHoldAndARefusalTakesNothing(t *testing.T) {
	var tally Tally[string]
	acquire := func(owner string, want error) {
		t.Helper()
		if err := tally.Acquire(owner, 2, 3); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", owner, err, want)
		}
	}
	acquire("ann", nil)
	acquire("ann", nil)
	acquire("ann", ErrOwnerFull)
	acquire("bob", nil)
	acquire("bob", ErrFull)
	tally.Release("bob")
	if _, kept := tally.owners[shard.Index("bob")].Items["bob"]; kept {
		t.Error("an owner who holds nothing is remembered")
	}
	acquire("eve", nil)
}
