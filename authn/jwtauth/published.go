package jwtauth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	// Keys are fetched again in the background when they are refreshAge old.
	// From staleAge on, requests wait for that, unless the issuer is known to be down.
	refreshAge = 4 * time.Minute
	staleAge   = 5 * time.Minute

	// fetchPause lies between the end of one fetch and the next, whatever tokens come.
	fetchPause   = 10 * time.Second
	fetchTimeout = 10 * time.Second
	// fetchWait is how long one request waits for a fetch.
	fetchWait = 2 * time.Second
)

// publishedKeys keeps an issuer's keys. The key library's own cache would go on
// trusting them through an outage of any length.
type publishedKeys struct {
	source *keySource
	maxAge time.Duration
	logger *slog.Logger

	latest atomic.Pointer[keyState]

	mu       sync.Mutex
	fetching chan struct{} // nil between fetches
}

// A keyState is what the fetches so far have shown.
type keyState struct {
	keys    *keySet   // the same pointer for as long as the issuer's document is the same
	fetched time.Time // when the last good fetch began
	tried   time.Time // when the last fetch ended
	failure error     // of the last fetch
}

var errSlow = errors.New("the issuer has not answered yet")

func (p *publishedKeys) state() keyState {
	if s := p.latest.Load(); s != nil {
		return *s
	}
	return keyState{}
}

func (p *publishedKeys) usable(s keyState) bool {
	return s.keys != nil && time.Since(s.fetched) < p.maxAge
}

// current returns the keys that may be trusted now.
func (p *publishedKeys) current(ctx context.Context) (*keySet, error) {
	s := p.state()
	switch age := time.Since(s.fetched); {
	case !p.usable(s), age >= staleAge && s.failure == nil:
		s = p.await(ctx)
	case age >= min(refreshAge, p.maxAge/2):
		p.refresh()
	}
	if !p.usable(s) {
		return nil, outageOf(s)
	}
	return s.keys, nil
}

// having is like current, but looks again for an id that is not among the keys.
// While the issuer is down, nobody can say that such an id is bad.
func (p *publishedKeys) having(ctx context.Context, id string) (*keySet, error) {
	keys, err := p.current(ctx)
	if err != nil || id == "" || keys.ids[id] {
		return keys, err
	}
	s := p.await(ctx)
	if s.failure != nil {
		return nil, outageOf(s)
	}
	return s.keys, nil
}

func outageOf(s keyState) error {
	return &middleware.Denial{
		Code: middleware.CodeUnavailable, RetryAfter: fetchPause,
		Message: "The server cannot reach its identity provider to check this sign-in. Try again shortly.",
		Cause:   fmt.Errorf("fetching the issuer's keys: %w", s.failure),
	}
}

// await returns the state after a fetch, if one is allowed now.
func (p *publishedKeys) await(ctx context.Context) keyState {
	done := p.refresh()
	if done == nil {
		return p.state()
	}
	select {
	case <-done:
		return p.state()
	case <-ctx.Done():
	case <-time.After(fetchWait):
	}
	s := p.state()
	s.failure = errSlow
	return s
}

// refresh returns a channel that is closed when the fetch under way, or a new
// one, has ended. It returns nil if it is too soon for another.
func (p *publishedKeys) refresh() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetching == nil && time.Since(p.state().tried) >= fetchPause {
		p.fetching = make(chan struct{})
		go p.fetch()
	}
	return p.fetching
}

func (p *publishedKeys) fetch() {
	s, began := p.state(), time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	keys, err := p.source.fetch(ctx)
	switch {
	case err != nil:
		p.logger.Warn("jwtauth: the issuer's keys cannot be fetched", "issuer", p.source.issuer, "cause", err, "olderKeysInUse", p.usable(s))
	case s.keys == nil || s.keys.digest != keys.digest:
		if s.keys = keys; len(keys.ids) == 0 {
			p.logger.Warn("jwtauth: the issuer publishes no usable signing key; if it signs with a shared secret, configure that", "issuer", p.source.issuer)
		}
	}
	if s.tried, s.failure = time.Now(), err; err == nil {
		s.fetched = began
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest.Store(&s)
	close(p.fetching)
	p.fetching = nil
}
