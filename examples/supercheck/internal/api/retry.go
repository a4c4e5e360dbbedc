package api

import (
	"context"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	maxAttempts = 4
	firstPause  = 250 * time.Millisecond
	// maxWaiting bounds a request's pauses together. MCP clients give up after about a minute.
	maxWaiting = 20 * time.Second
)

var uuidForm = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// send makes r, and repeats it where that is safe and may help.
func (s Session) send(ctx context.Context, r request) ([]byte, error) {
	// SuperCheck answers a malformed id with a 500, and an id must not reshape the path.
	if strings.Contains(r.route, "{id}") && !uuidForm.MatchString(r.id) {
		return nil, middleware.Deny(middleware.CodeInvalidArguments, "SuperCheck's ids are UUIDs, and %.60q is not one. Take the id from a list tool.", r.id)
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.RandomizationFactor = firstPause, 2, 0.25
	var waited time.Duration
	timeouts := 0
	for attempt := 1; ; attempt++ {
		data, failure := s.attempt(ctx, r)
		if failure == nil {
			s.client.log.Debug("SuperCheck answered", "method", r.method(), "route", r.route, "attempts", attempt)
			return data, nil
		}
		if failure.timedOut() {
			timeouts++
		}
		pause := max(pauses.NextBackOff(), failure.RetryAfter)
		waited += pause
		deadline, bounded := ctx.Deadline()
		spent := attempt == maxAttempts || timeouts > 1 || waited > maxWaiting || bounded && time.Until(deadline) < pause
		if spent || !r.mayRetry(failure) || sleep(ctx, pause) != nil {
			return nil, s.failed(r, failure)
		}
	}
}

func (r request) mayRetry(e *Error) bool {
	switch {
	case r.once:
		return false
	case e.fault == unsent:
		return true
	case e.Status == http.StatusTooManyRequests:
		// Without Retry-After it is a full queue, and each try leaves a run behind.
		return r.repeatable() || e.RetryAfter > 0
	}
	// SuperCheck answers much bad input with a 500, so that is not retried.
	return r.repeatable() && (e.timedOut() || e.down())
}

// failed completes e, and logs it if the fault is SuperCheck's. A body is never logged: it can hold SQL and its values.
func (s Session) failed(r request, e *Error) error {
	e.route, e.write = r.route, !r.repeatable()
	level := slog.LevelDebug
	if e.Status == 0 || e.Status >= http.StatusInternalServerError {
		level = slog.LevelWarn
	}
	s.client.log.Log(context.Background(), level, "a request to SuperCheck failed", "method", r.method(), "route", r.route, "status", e.Status, "cause", e.cause)
	return e
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
