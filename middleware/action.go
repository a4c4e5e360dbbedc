package middleware

import "context"

// An Action is something that an operator does, such as revoking a key or deciding a held call.
type Action struct {
	Name   string // such as "approvals.approve"
	Tenant string // the tenant concerned, if there is one
	User   string // who acts
	Key    string
	// Transport says by what means, such as "cli". It is empty for a call from Go.
	Transport string

	// Server, ApprovalID and Details say what it is done to.
	Server     string
	ApprovalID string
	Details    map[string]any

	// Protective marks an action that only takes rights away.
	// It goes ahead even when it cannot be recorded.
	Protective bool
}

// A RecordAction function calls do, records the action before and its outcome
// after, and returns do's error. If it cannot record, it calls do only for a protective action.
type RecordAction func(ctx context.Context, action Action, do func() error) error
