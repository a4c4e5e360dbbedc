package mcpsafe

import (
	"context"
	"errors"

	"github.com/mcpsafe/mcpsafe/approval"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
	"github.com/mcpsafe/mcpsafe/suspend"
)

func (g *Guard) assembleApprovals() (err error) {
	if g.cfg.Approvals == nil {
		return nil
	}
	g.queue, err = approval.NewQueue(approval.QueueConfig{
		Store: g.cfg.Approvals, Server: g.cfg.Name, Record: g.recordDecision, Redactor: g.cfg.Redactor,
		Admit: func(ctx context.Context, operator middleware.Principal) error {
			return g.button.Check(ctx, operator, "")
		},
		MayDecide: func(operator middleware.Principal, scopes []middleware.Scope) bool {
			return g.inForce.Load().book.roles.Allows(operator, rbac.PermissionApprove, scopes...)
		},
	})
	if err != nil || g.cfg.Resolver == nil {
		return err
	}
	g.runner, err = approval.NewRunner(approval.RunnerConfig{
		Server: g.cfg.Name, Store: g.cfg.Approvals, Resolve: g.cfg.Resolver,
		Scopes: g.cfg.Lookups.Scopes, Options: g.cfg.Held, Logger: g.cfg.Logger,
	})
	return err
}

// Approvals returns the queue of this server's held calls. An operator needs
// mcpsafe:approve for a call's tenant and scope, and must not be suspended.
// With no store for approvals, each use of the queue is an error.
func (g *Guard) Approvals() *approval.Queue { return g.queue }

// Suspend presses the stop button: calls that match s are refused, running ones
// are cancelled and held ones wait, within a second in every process that shares
// the Store. It does not check that s.By may do so.
func (g *Guard) Suspend(ctx context.Context, s suspend.Suspension) error {
	if s.By == "" {
		return errors.New("mcpsafe: a suspension needs By, the name of who made it")
	}
	return g.button.Suspend(ctx, s, g.recorder.Act)
}

// Resume lifts the suspension with exactly that target, in the name of by.
func (g *Guard) Resume(ctx context.Context, target suspend.Target, by string) error {
	if by == "" {
		return errors.New("mcpsafe: resuming needs the name of who does it")
	}
	return g.button.Resume(ctx, target, by, g.recorder.Act)
}
