package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// lastTryWait is how long entries that could not be written get before the program ends.
const lastTryWait = time.Second

// An action is an operator's change to the store, as the audit trail shows it.
type action struct {
	name    string // such as "keys.create"
	tenant  string
	details map[string]any // the entry's arguments; the change may add to them for its outcome
	// takesAway marks an action that only removes rights. A broken trail must not stop it.
	takesAway bool
}

// perform makes a change to the open store between a started entry and its outcome.
// Unless the action takes away, the change is not made without the first.
// Once it is made, a broken trail is only a warning: the caller must still report the result.
func (s *session) perform(ctx context.Context, a action, change func(context.Context) error) error {
	record, closeTrail := s.openTrail(ctx, a)
	defer closeTrail()

	unrecorded := record(ctx, middleware.OutcomeStarted, nil)
	var failure error
	if unrecorded != nil && !a.takesAway {
		failure = fmt.Errorf("nothing was changed, because it could not be recorded (check the store's disk, and run `mcpsafe audit verify`): %w", unrecorded)
	} else {
		failure = change(ctx)
	}
	outcome := middleware.OutcomeSuccess
	if failure != nil {
		outcome = middleware.OutcomeError
	}
	// Even after an interrupt or a failed start, whose entry may yet be written.
	unrecorded = cmp.Or(unrecorded, record(context.WithoutCancel(ctx), outcome, failure))
	if unrecorded != nil && failure == nil {
		s.notef("Warning: %s was done, but may be missing from the audit trail: %v", a.name, unrecorded)
	}
	return failure
}

type recordFunc func(ctx context.Context, outcome middleware.Outcome, failure error) error

// openTrail returns a function that records the entries of one action. If the trail
// cannot be opened, that function returns the reason.
func (s *session) openTrail(ctx context.Context, a action) (record recordFunc, closeTrail func()) {
	// The recorder's log would only repeat its errors.
	recorder, err := audit.NewRecorder(ctx, audit.Config{Store: s.store, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return func(context.Context, middleware.Outcome, error) error { return err }, func() {}
	}
	call, began := rand.Text(), time.Now()
	record = func(ctx context.Context, outcome middleware.Outcome, failure error) (err error) {
		entry := audit.Entry{
			Call: call, Tenant: a.tenant, User: s.actor(), Method: "operator", Name: a.name, Transport: "cli", Outcome: outcome,
		}
		if outcome != middleware.OutcomeStarted {
			entry.DurationMs = time.Since(began).Milliseconds()
		}
		if failure != nil {
			entry.Error = failure.Error()
		}
		if len(a.details) > 0 {
			if entry.Arguments, err = json.Marshal(a.details); err != nil {
				return err
			}
		}
		return recorder.Record(ctx, entry)
	}
	return record, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastTryWait)
		defer cancel()
		_ = recorder.Close(ctx) // Record has reported every entry that is left.
	}
}

// actor names who is acting. It proves nothing: access to the store is full control.
func (s *session) actor() string {
	if s.As != "" {
		return s.As
	}
	if current, err := user.Current(); err == nil && current.Username != "" {
		return current.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}
