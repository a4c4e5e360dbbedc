package redis

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/mcpsafe/mcpsafe/ratelimit"
	"github.com/mcpsafe/mcpsafe/redact"
)

// probePause spares all but one call a second the wait for a Redis that is down.
const probePause = time.Second

// A fallback counts calls while Redis cannot.
type fallback struct {
	counts    ratelimit.Memory
	log       *slog.Logger
	nextProbe atomic.Pointer[time.Time] // nil while Redis answers
}

// standsIn reports whether a call should not even try Redis.
func (f *fallback) standsIn() bool {
	due := f.nextProbe.Load()
	if due == nil {
		return false
	}
	now := time.Now()
	return now.Before(*due) || !f.nextProbe.CompareAndSwap(due, new(now.Add(probePause)))
}

// note takes the outcome of a call that tried Redis.
func (f *fallback) note(err error) {
	if err == nil {
		if f.nextProbe.Load() != nil && f.nextProbe.Swap(nil) != nil {
			f.log.Info("mcpsafe: rate limits are counted in Redis again")
		}
	} else if f.nextProbe.Swap(new(time.Now().Add(probePause))) == nil {
		f.log.Error("mcpsafe: rate limits are counted in this process alone until Redis answers",
			"cause", redact.Default().Text(err.Error()))
	}
}
