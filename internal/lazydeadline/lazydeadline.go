// Package lazydeadline makes contexts whose timer is set only if something asks
// whether they are done. Most checks answer from memory and never do.
package lazydeadline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Context behaves as the result of [context.WithDeadline] does, with
// [Context.Cancel] for its cancel function. One thing differs: if it is first asked
// after it has ended for several reasons, its error may be any of them.
type Context struct {
	parent   context.Context
	deadline time.Time

	mu        sync.Mutex
	armed     atomic.Bool
	cancelled bool
	real      context.Context
	cancel    context.CancelFunc
}

// After returns a context that ends with its parent, or after the timeout.
func After(parent context.Context, timeout time.Duration) *Context {
	return &Context{parent: parent, deadline: time.Now().Add(timeout)}
}

func (c *Context) arm() context.Context {
	if c.armed.Load() {
		return c.real
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.real == nil {
		if c.cancelled && time.Now().After(c.deadline) {
			c.real, c.cancel = context.WithCancel(c.parent) // Asking late must not make it a timeout.
		} else {
			c.real, c.cancel = context.WithDeadline(c.parent, c.deadline)
		}
		if c.cancelled {
			c.cancel()
		}
		c.armed.Store(true)
	}
	return c.real
}

// Cancel ends the context and frees its timer.
func (c *Context) Cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled = true; c.cancel != nil {
		c.cancel()
	}
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) {
	if earlier, ok := c.parent.Deadline(); ok && earlier.Before(c.deadline) {
		return earlier, true
	}
	return c.deadline, true
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.arm().Done() }

// Err implements [context.Context].
func (c *Context) Err() error { return c.arm().Err() }

// Value implements [context.Context]. Package context finds a cause, and a parent
// to attach a child to, through Value, but only after it has called Done or Err.
func (c *Context) Value(key any) any {
	if c.armed.Load() {
		return c.real.Value(key)
	}
	return c.parent.Value(key)
}
