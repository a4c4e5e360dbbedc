package main

import (
	"context"
	"os"
	"os/user"
	"strconv"
)

// An action is an operator's change to the store, as the audit trail shows it.
type action struct {
	name    string // such as "keys.create"
	tenant  string
	details map[string]any // the entry's arguments; the change may add to them for its outcome
	// takesAway marks an action that only removes rights. A broken trail must not stop it.
	takesAway bool
}

// perform makes a change to the open store.
func (s *session) perform(ctx context.Context, _ action, change func(context.Context) error) error {
	return change(ctx)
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
