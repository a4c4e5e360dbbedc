package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/mcpsafe/mcpsafe/internal/callid"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// maintain records work on the trail as a write is recorded: before it starts, and when it has ended.
func maintain(ctx context.Context, archive Archive, e Entry, work func(started *Entry) (entries int64, err error)) (entries int64, err error) {
	// Every failure is returned, so nothing needs logging.
	recorder, err := NewRecorder(ctx, Config{Store: archive, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, recorder.Close(ctx)) }()

	e.Call, e.Method, e.Outcome, e.Risk = callid.New(time.Now()), "operator", middleware.OutcomeStarted, middleware.RiskHigh
	if err := recorder.Record(ctx, e); err != nil {
		return 0, err
	}
	start := time.Now()
	entries, err = work(&e)

	e.Outcome, e.DurationMs = middleware.OutcomeSuccess, time.Since(start).Milliseconds()
	e.Result = fmt.Appendf(nil, `{"entries":%d}`, entries)
	if err != nil {
		e.Outcome, e.Error = middleware.OutcomeError, err.Error()
	}
	return entries, errors.Join(err, recorder.Record(context.WithoutCancel(ctx), e))
}
