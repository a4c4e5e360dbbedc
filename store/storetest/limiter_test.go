package storetest_test

import (
	"testing"

	"github.com/mcpsafe/mcpsafe/ratelimit"
	"github.com/mcpsafe/mcpsafe/store/storetest"
)

func TestMemoryLimiter(t *testing.T) {
	storetest.Limiter(t, func(*testing.T) ratelimit.Limiter { return new(ratelimit.Memory) })
}
