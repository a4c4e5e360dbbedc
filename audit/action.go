package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpsafe/mcpsafe/internal/callid"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// protectiveWait is all that a hung trail can delay the stop button by.
const protectiveWait = 250 * time.Millisecond

// RecordAction is a [middleware.RecordAction]: it calls do between a "started" entry
// and an outcome, both with the method "operator". Do may add to the action's Details.
//
// Unless the action is protective, do is not called without the first entry.
// Once do has succeeded, a trail that cannot be written is only logged.
func (r *Recorder) RecordAction(ctx context.Context, action middleware.Action, do func() error) (failure error) {
	began := time.Now()
	call := callid.New(began)
	record := func(ctx context.Context, outcome middleware.Outcome) (err error) {
		e := Entry{
			Call: call, Server: action.Server, Tenant: action.Tenant, User: action.User, Key: action.Key,
			Method: "operator", Name: action.Name, ApprovalID: action.ApprovalID, Transport: action.Transport, Outcome: outcome,
		}
		if outcome != middleware.OutcomeStarted {
			e.DurationMs = time.Since(began).Milliseconds()
		}
		if failure != nil {
			e.Outcome, e.Error = middleware.OutcomeError, failure.Error()
		}
		if len(action.Details) > 0 {
			if e.Arguments, err = json.Marshal(action.Details); err != nil {
				return err
			}
		}
		return r.Record(ctx, e)
	}

	starting := ctx
	if action.Protective {
		var cancel context.CancelFunc
		starting, cancel = context.WithTimeout(ctx, protectiveWait)
		defer cancel()
	}
	unrecorded := record(starting, middleware.OutcomeStarted)
	if action.Protective && starting.Err() != nil {
		unrecorded = nil // The entry is queued, and the outcome's will say whether it was written.
	}
	if unrecorded != nil && !action.Protective {
		failure = fmt.Errorf("nothing was changed, because it could not be recorded (check the store's disk, and run `mcpsafe audit verify`): %w", unrecorded)
	} else {
		failure = do()
	}
	// Even after an interrupt or a failed start, whose entry may yet be written.
	unrecorded = cmp.Or(unrecorded, record(context.WithoutCancel(ctx), middleware.OutcomeSuccess))
	if unrecorded != nil && failure == nil {
		r.log.Warn("mcpsafe: an action was done, but may be missing from the audit trail", "action", action.Name, "cause", unrecorded)
	}
	return failure
}
