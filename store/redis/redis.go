// Package redis counts calls in Redis, so that replicas share their rate limits.
//
// Windows are exact and run on Redis's clock. A call is one round trip, which
// counts it in all of its windows or in none. Redis must not evict keys: set
// maxmemory-policy to noeviction. What Redis loses in a crash is counted afresh.
package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/ratelimit"
)

const (
	defaultTimeout = 2 * time.Second
	// maxTimeout leaves the fallback time to answer within the stage's five seconds.
	maxTimeout     = 4 * time.Second
	maxPrefixBytes = 128
	maxWindows     = 64
	// callIDSize is in characters of five random bits.
	callIDSize = 20
)

//go:embed take.lua
var takeSource string

var takeScript = redis.NewScript(takeSource)

// Options are a [Limiter]'s choices. Zero means the default.
// Limiters share their counts only if they have the same Prefix and SpreadBy.
type Options struct {
	// Prefix begins every key: "mcpsafe:". It has up to 128 bytes, and no braces.
	Prefix string
	// Timeout is how long a call waits for Redis, whatever the client's own
	// timeouts and retries: two seconds, and at most four.
	Timeout time.Duration

	// SpreadBy says whose counts share a slot of a Redis Cluster. The default,
	// [middleware.PerServer], suits every policy, but keeps one server's counts on
	// one node. To use all nodes, name the widest "per" among your limits, such as
	// [middleware.PerTenant]. A call whose limits would then need two slots is
	// refused, since it could not be counted exactly.
	SpreadBy middleware.Per

	// UnsafeLocalFallback counts in this process's memory while Redis fails,
	// instead of refusing calls. Each replica then admits a whole limit of its own,
	// on top of what Redis admitted.
	UnsafeLocalFallback bool
	// Logger is told when the fallback starts and ends. The default is [slog.Default].
	Logger *slog.Logger
}

// A Limiter is a [ratelimit.Limiter] in Redis. It is safe for concurrent use.
type Limiter struct {
	client   redis.UniversalClient
	keys     keyspace
	timeout  time.Duration
	fallback *fallback // nil unless asked for
}

var _ ratelimit.Limiter = (*Limiter)(nil)

// NewLimiter returns a limiter on a single server, a failover group or a cluster.
// It sends nothing yet, and never closes or reconfigures the client. Opts may be nil.
func NewLimiter(client redis.UniversalClient, opts *Options) (*Limiter, error) {
	o := *cmp.Or(opts, &Options{})
	depth, known := depths[o.SpreadBy]
	_, isRing := client.(*redis.Ring)
	switch {
	case client == nil:
		return nil, errors.New("redis: the client is nil: pass one such as go-redis's NewClient returns")
	case isRing:
		return nil, errors.New("redis: a Ring moves keys when a shard fails, which would reset limits: use one server or a cluster")
	case len(o.Prefix) > maxPrefixBytes || strings.ContainsAny(o.Prefix, "{}"):
		return nil, fmt.Errorf("redis: Options.Prefix has a brace or more than %d bytes: use one such as \"mcpsafe:\"", maxPrefixBytes)
	case o.Timeout < 0 || o.Timeout > maxTimeout:
		return nil, fmt.Errorf("redis: Options.Timeout is %s: give up to %s, or zero for the default", o.Timeout, maxTimeout)
	case !known:
		return nil, fmt.Errorf("redis: Options.SpreadBy is %q: use key, user, tenant or server", o.SpreadBy)
	}
	l := &Limiter{client: client, keys: keyspace{cmp.Or(o.Prefix, "mcpsafe:"), depth}, timeout: cmp.Or(o.Timeout, defaultTimeout)}
	if o.UnsafeLocalFallback {
		l.fallback = &fallback{log: cmp.Or(o.Logger, slog.Default())}
	}
	return l, nil
}

// Take implements [ratelimit.Limiter], for up to 64 windows.
// A call that fails may have been counted all the same, but never twice.
func (l *Limiter) Take(ctx context.Context, windows []ratelimit.Window) (full int, wait time.Duration, err error) {
	if len(windows) == 0 {
		return 0, 0, nil
	}
	keys, args, err := l.command(windows)
	if err != nil {
		return 0, 0, fmt.Errorf("redis: %w", err)
	}
	if l.fallback != nil && l.fallback.standsIn() {
		return l.fallback.counts.Take(ctx, windows)
	}
	full, wait, err = l.run(ctx, keys, args)
	// A caller that gives up is no sign of an outage.
	if l.fallback != nil && ctx.Err() == nil {
		if l.fallback.note(err); err != nil {
			return l.fallback.counts.Take(ctx, windows)
		}
	}
	return full, wait, err
}

// command returns what take.lua is given.
func (l *Limiter) command(windows []ratelimit.Window) (keys []string, args []any, err error) {
	if len(windows) > maxWindows {
		return nil, nil, fmt.Errorf("a call has %d limits: keep to %d", len(windows), maxWindows)
	}
	args = append(make([]any, 0, 1+2*len(windows)), rand.Text()[:callIDSize])
	for _, w := range windows {
		if w.Rate.Calls < 1 || w.Rate.Period <= 0 {
			return nil, nil, fmt.Errorf("the limit on %s needs at least one call and a period", w.Name)
		}
		args = append(args, w.Rate.Calls, int64((w.Rate.Period-1)/time.Microsecond+1))
	}
	keys, err = l.keys.of(windows)
	return keys, args, err
}

func (l *Limiter) run(ctx context.Context, keys []string, args []any) (full int, wait time.Duration, err error) {
	waiting, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	// By default a client reads past its context's end. Only a command that
	// has a connection can outlast this call, so the client's pool bounds them.
	answered := make(chan *redis.Cmd, 1)
	go func() { answered <- takeScript.Run(waiting, l.client, keys, args...) }()
	var answer []int64
	select {
	case cmd := <-answered:
		answer, err = cmd.Int64Slice()
	case <-waiting.Done():
		err = waiting.Err()
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return 0, 0, fmt.Errorf("redis: %w", ctx.Err())
	case err != nil && waiting.Err() != nil:
		return 0, 0, fmt.Errorf("redis: no answer within %s: check that the server is up and can be reached: %w", l.timeout, err)
	case err != nil:
		return 0, 0, fmt.Errorf("redis: %w", err)
	case len(answer) != 2 || answer[0] < 0 || answer[0] >= int64(len(keys)) || answer[1] < 0:
		return 0, 0, fmt.Errorf("redis: the answer %v is not the script's: check what stands between this process and Redis", answer)
	}
	return int(answer[0]), time.Duration(answer[1]) * time.Microsecond, nil
}
