package audit_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// A stalledHandler takes no entry until it is released.
type stalledHandler struct {
	slog.Handler
	released chan struct{}
}

func (h stalledHandler) Handle(context.Context, slog.Record) error {
	<-h.released
	return nil
}

func TestAHungTrailHardlyDelaysAProtectiveActionAndStopsAnyOther(t *testing.T) {
	for _, protective := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			trail := stalledHandler{slog.DiscardHandler, make(chan struct{})}
			recorder, err := audit.NewRecorder(t.Context(), audit.Config{Handlers: []slog.Handler{trail}, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				t.Fatal(err)
			}
			began, delay := time.Now(), time.Duration(-1)
			err = recorder.RecordAction(t.Context(), middleware.Action{Name: "suspend", Protective: protective}, func() error {
				delay = time.Since(began)
				return nil
			})
			if done := delay >= 0; done != protective || (err == nil) != protective || delay > 250*time.Millisecond {
				t.Errorf("protective %v: done after %v, with the error %v", protective, delay, err)
			}
			close(trail.released)
			if err := recorder.Close(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}
