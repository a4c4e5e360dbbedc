package lease

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheFirstFailureEndsTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, stop := While(t.Context(), time.Second, func(context.Context) error {
			if time.Since(began) < 3*time.Second {
				return nil
			}
			return io.EOF
		})
		<-ctx.Done()
		stop()
		if !errors.Is(context.Cause(ctx), io.EOF) || time.Since(began) != 3*time.Second {
			t.Errorf("ended with %v after %v", context.Cause(ctx), time.Since(began))
		}
	})
}

func TestStopWaitsForARunningCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finished := false
		_, stop := While(t.Context(), time.Minute, func(context.Context) error {
			time.Sleep(2 * time.Second)
			finished = true
			return nil
		})
		time.Sleep(time.Minute + time.Second)
		if stop(); !finished {
			t.Error("stop returned during a check")
		}
	})
}
