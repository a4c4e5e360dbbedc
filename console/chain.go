package console

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	verifyTimeout = time.Hour
	// verifyRest keeps one tenant's auditor from keeping the store busy.
	verifyRest = time.Minute
)

// A chainCheck verifies the trail in the background, since that reads all of it.
type chainCheck struct {
	mu   sync.Mutex
	last chainState
}

// A chainState has no counts or places: the chain is every tenant's.
type chainState struct {
	Running bool
	Result  string // "intact", "broken" or "unknown"; empty before the first check
	At      time.Time
}

func (c *chainCheck) state() chainState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func (q *request) verify() error {
	if q.Archive == nil {
		return errNoStore
	}
	// It reads every tenant's entries, so who asks is recorded. A broken trail must still be checked.
	action := q.action("audit.verify", nil)
	action.Protective = true
	if err := q.Record(q.ctx, action, func() error { q.startCheck(); return nil }); err != nil {
		return err
	}
	return q.redirect(link("activity"))
}

func (c *console) startCheck() {
	c.chain.mu.Lock()
	defer c.chain.mu.Unlock()
	if last := &c.chain.last; !last.Running && time.Since(last.At) >= verifyRest {
		last.Running = true
		go c.checkChain()
	}
}

func (c *console) checkChain() {
	ctx, cancel := context.WithTimeout(context.Background(), verifyTimeout)
	defer cancel()
	err := func() (err error) {
		defer middleware.Recover(&err)
		_, err = audit.Verify(ctx, c.Archive, "")
		return err
	}()
	result := "intact"
	if err != nil {
		result = "unknown"
		if _, broken := errors.AsType[*audit.Break](err); broken {
			result = "broken"
		}
		c.Logger.Error("mcpsafe: the audit trail did not verify", "cause", c.Redactor.Text(err.Error()))
	}
	c.chain.mu.Lock()
	defer c.chain.mu.Unlock()
	c.chain.last = chainState{Result: result, At: time.Now()}
}
