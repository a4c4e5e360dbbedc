// Package lease ties a context to a condition that is checked again and again.
package lease

import (
	"context"
	"time"
)

// While returns a context that ends, with check's error as its cause, when check
// first fails. Check runs once an interval, and never after stop has returned.
func While(parent context.Context, interval time.Duration, check func(context.Context) error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if err := check(ctx); err != nil {
					cancel(err)
				}
			}
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-stopped
	}
}
