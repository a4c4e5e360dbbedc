package main

import (
	"cmp"
	"context"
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

// perform is [audit.Recorder.RecordAction] on the open store, in the name of whoever runs the command.
// A trail that cannot be opened counts as one that cannot be written.
func (s *session) perform(ctx context.Context, action middleware.Action, change func() error) error {
	action.User, action.Transport = cmp.Or(action.User, s.actor()), "cli"
	warn := func(cause any) {
		s.notef("Warning: %s was done, but may be missing from the audit trail: %v", action.Name, cause)
	}
	recorder, unopened := audit.NewRecorder(ctx, audit.Config{Store: s.store, Logger: slog.New(unrecordedLog(warn))})
	if unopened != nil {
		if !action.Protective {
			return fmt.Errorf("nothing was changed, because it could not be recorded (check the store's disk, and run `mcpsafe audit verify`): %w", unopened)
		}
		err := change()
		if err == nil {
			warn(unopened)
		}
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastTryWait)
		defer cancel()
		_ = recorder.Close(ctx) // RecordAction has reported every entry that is left.
	}()
	return recorder.RecordAction(ctx, action, change)
}

// unrecordedLog passes on a recorder's warning about an action. The rest of its log would only repeat its errors.
type unrecordedLog func(cause any)

func (unrecordedLog) Enabled(context.Context, slog.Level) bool { return true }
func (l unrecordedLog) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l unrecordedLog) WithGroup(string) slog.Handler          { return l }

func (l unrecordedLog) Handle(_ context.Context, record slog.Record) error {
	values := map[string]slog.Value{}
	for attr := range record.Attrs {
		values[attr.Key] = attr.Value
	}
	if _, ok := values["action"]; ok {
		l(values["cause"])
	}
	return nil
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
