package audit

import (
	"net"
	"sync"
	"time"

	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	foldPeriod = time.Second
	// maxFolds is how many callers and addresses are counted apart. The rest share an entry.
	maxFolds = 1024
)

// Why requests were counted instead of recorded.
const (
	foldedFlood = "Refused by the flood limit."
	foldedFull  = "Not recorded one by one, because the audit queue was full."
)

// A fold is what the requests in one folded entry have in common.
type fold struct {
	tenant, user, key string
	transport, host   string
	outcome           middleware.Outcome
	code              middleware.Code
	why               string
}

// folds counts requests that get no entry of their own.
type folds struct {
	mu     sync.Mutex
	counts map[fold]int64
	closed bool
}

func foldOf(call *middleware.Call, outcome middleware.Outcome, code middleware.Code, why string) fold {
	// A client can have as many ports as it likes.
	host, _, err := net.SplitHostPort(call.Origin.Remote)
	if err != nil {
		host = call.Origin.Remote
	}
	return fold{
		tenant: boundID(call.Caller.Tenant), user: boundID(call.Caller.User), key: boundID(call.Caller.Key),
		transport: call.Origin.Transport, host: boundText(host, maxLabel),
		outcome: outcome, code: code, why: why,
	}
}

// add reports whether the requests were counted, which they are until the last take.
func (f *folds) add(key fold, count int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return false
	}
	if f.counts == nil {
		f.counts = make(map[fold]int64)
	}
	if len(f.counts) >= maxFolds && f.counts[key] == 0 {
		rest := fold{outcome: key.outcome, why: key.why}
		if key.why == foldedFlood {
			rest.code = middleware.CodeRateLimited
		}
		key = rest
	}
	f.counts[key] += count
	return true
}

func (f *folds) take(last bool) map[fold]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := f.counts
	f.counts, f.closed = nil, last
	return counts
}

func (f fold) entry(count int64) Entry {
	return Entry{
		Tenant: f.tenant, User: f.user, Key: f.key, Transport: f.transport, Remote: f.host,
		Outcome: f.outcome, Code: f.code, Error: f.why, Count: count,
	}
}
