package storetest_test

import (
	"testing"

	"github.com/mcpsafe/mcpsafe/ratelimit"
	"github.com/mcpsafe/mcpsafe/store/storetest"
)

func Example() {
	// In a test file, this is func TestLimiter.
	_ = func(t *testing.T) {
		storetest.Limiter(t, func(*testing.T) ratelimit.Limiter { return new(ratelimit.Memory) })
	}
}
